#include "ir/edit.h"
#include "ir/op_description.h"
#include "rewrite/casts.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// The volatile cast of that kind at an index, or null.
const Operator* VolatileCast(const Subgraph& graph, int index, OpCode code) {
  if (index == Uses::kNone) return nullptr;
  const Operator& op = graph.operators[index];
  return op.is_volatile && op.code == code ? &op : nullptr;
}

// States and intermediates have no casts. They carry their type as a grid.
void RetypeInPlace(Subgraph& graph, const Operator& op) {
  std::vector<TensorId> ids = InputsWithRole(op, Role::kState);
  ids.insert(ids.end(), op.intermediates.begin(), op.intermediates.end());
  for (const TensorId id : ids) {
    Tensor& tensor = graph.tensors[id];
    if (!tensor.grid) continue;
    Tensor integer = QuantizedLike(tensor, "", *tensor.grid);
    integer.is_variable = tensor.is_variable;
    tensor = std::move(integer);
  }
}

void SetIntegerOptions(const Subgraph& graph, Operator& op) {
  if (op.outputs.empty() ||
      graph.tensors[op.outputs[0]].type != ElementType::INT16) {
    return;
  }
  // Else scales that happen to be powers of two pick a kernel that refuses
  // them.
  if (op.code == OpCode::ADD || op.code == OpCode::SUB) {
    op.attributes.pot_scale_int16 = false;
  }
  // The bias's type sets the accumulator's width too.
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr || description->IndexOf(Role::kBias) < 0 ||
      description->int16_needs_wide_bias) {
    return;
  }
  const std::vector<TensorId> bias = InputsWithRole(op, Role::kBias);
  op.attributes.quantized_bias_type =
      bias.empty() ? ElementType::INT64 : graph.tensors[bias[0]].type;
}

}  // namespace

void FuseCasts(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<bool> erase(graph.operators.size());
  for (Operator& op : graph.operators) {
    const bool is_integer = op.precision == Precision::kInteger;
    if (!is_integer && op.precision != Precision::kHybrid) continue;
    const OpDescription* description = FindDescription(op.code);
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      TensorId& id = op.inputs[i];
      if (id == kNoTensor ||
          (!is_integer && description->role(i) != Role::kWeights)) {
        continue;
      }
      if (const Operator* dcast =
              VolatileCast(graph, uses.producer(id), OpCode::DEQUANTIZE)) {
        id = dcast->inputs[0];
      }
    }
    if (!is_integer) {
      if (description->hybrid == HybridForm::kPerRow) {
        op.attributes.asymmetric_quantize_inputs = true;
      }
      continue;
    }
    for (TensorId& id : op.outputs) {
      const int consumer = uses.sole_consumer(id);
      if (const Operator* qcast =
              VolatileCast(graph, consumer, OpCode::QUANTIZE)) {
        id = qcast->outputs[0];
        erase[consumer] = true;
      }
    }
    RetypeInPlace(graph, op);
    SetIntegerOptions(graph, op);
  }
  EraseOperators(graph, erase);
  RemoveDeadCode(graph);
}

}  // namespace qcast
