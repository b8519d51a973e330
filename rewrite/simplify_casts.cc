#include "ir/edit.h"
#include "rewrite/casts.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// The operator of that kind that makes the first input of `op`, or null.
const Operator* Producer(const Subgraph& graph, const Uses& uses,
                         const Operator& op, OpCode code) {
  const int index = uses.producer(op.inputs[0]);
  return index != Uses::kNone && graph.operators[index].code == code
             ? &graph.operators[index]
             : nullptr;
}

bool CanRequantize(const Tensor& tensor) {
  return tensor.quantization && !tensor.quantization->axis() &&
         !tensor.is_constant() &&
         (BitWidth(tensor.type) == 8 || tensor.type == ElementType::INT16);
}

void JoinCasts(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<TensorId> replacements = IdentityMap(graph);
  std::vector<bool> is_output(graph.tensors.size());
  for (const TensorId id : graph.outputs) is_output[id] = true;
  for (Operator& op : graph.operators) {
    const Operator* dcast = op.code == OpCode::QUANTIZE
                                ? Producer(graph, uses, op, OpCode::DEQUANTIZE)
                                : nullptr;
    if (dcast == nullptr) continue;
    const TensorId source = replacements[dcast->inputs[0]];
    const Tensor& from = graph.tensors[source];
    const Tensor& to = graph.tensors[op.outputs[0]];
    // LiteRT has no kernel from int16 to uint8.
    if (!CanRequantize(from) || !CanRequantize(to) ||
        (from.type == ElementType::INT16 && to.type == ElementType::UINT8)) {
      continue;
    }
    op.inputs[0] = source;
    // A tensor has one name, so it can be only one of the model's ports.
    const bool is_port =
        is_output[source] || uses.producer(source) == Uses::kNone;
    if (!from.quantization->StoresSameAs(*to.quantization) ||
        (is_port && is_output[op.outputs[0]])) {
      continue;
    }
    replacements[op.outputs[0]] = source;
    if (is_output[op.outputs[0]]) is_output[source] = true;
  }
  ReplaceUses(graph, replacements);
  RemoveDeadCode(graph);
}

void DropVolatilePairs(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<TensorId> replacements = IdentityMap(graph);
  for (const Operator& op : graph.operators) {
    if (!op.is_volatile || op.code != OpCode::DEQUANTIZE ||
        uses.is_output(op.outputs[0])) {
      continue;
    }
    const Operator* qcast = Producer(graph, uses, op, OpCode::QUANTIZE);
    if (qcast != nullptr && qcast->is_volatile &&
        graph.tensors[qcast->inputs[0]].is_float()) {
      replacements[op.outputs[0]] = qcast->inputs[0];
    }
  }
  ReplaceUses(graph, replacements);
  RemoveDeadCode(graph);
}

}  // namespace

void SimplifyCasts(Subgraph& graph) {
  DropVolatilePairs(graph);
  JoinCasts(graph);
}

}  // namespace qcast
