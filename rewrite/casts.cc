#include "rewrite/casts.h"

#include <algorithm>

#include "base/status.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "ir/walk.h"
#include "quant/choose.h"
#include "rewrite/chunks.h"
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

// Whether LiteRT can cast it to another integer type.
bool CanRequantize(const Tensor& tensor) {
  return tensor.quantization && !tensor.quantization->axis() &&
         !tensor.is_constant() &&
         (BitWidth(tensor.type) == 8 || tensor.type == ElementType::INT16);
}

void JoinCasts(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<TensorId> replacements = IdentityMap(graph);
  std::vector<bool> is_output(graph.tensors.size());
  Mark(graph.outputs, is_output);
  for (Operator& op : graph.operators) {
    if (op.code != OpCode::QUANTIZE) continue;
    const Operator* dcast =
        Producer(graph, uses, op.inputs[0], OpCode::DEQUANTIZE);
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
    const Operator* qcast =
        VolatileCast(graph, uses.producer(op.inputs[0]), OpCode::QUANTIZE);
    if (qcast != nullptr && graph.tensors[qcast->inputs[0]].is_float()) {
      replacements[op.outputs[0]] = qcast->inputs[0];
    }
  }
  ReplaceUses(graph, replacements);
  RemoveDeadCode(graph);
}

// An integer MINIMUM does nothing if its constant is the highest code.
void DropIdleClamps(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<bool> erase(graph.operators.size());
  for (size_t index = 0; index < erase.size(); ++index) {
    const Operator& op = graph.operators[index];
    if (op.code != OpCode::MINIMUM || op.precision != Precision::kInteger)
      continue;
    const Tensor& limit = graph.tensors[op.inputs[1]];
    const int producer = uses.producer(op.inputs[0]);
    if (limit.is_constant() && limit.rank() == 0 &&
        limit.type == ElementType::INT8 &&
        limit.values<int8_t>()[0] == INT8_MAX && producer != Uses::kNone &&
        graph.operators[producer].code == OpCode::DEPTHWISE_CONV_2D &&
        uses.sole_consumer(op.inputs[0]) != Uses::kNone) {
      Absorb(graph, graph.operators[producer], op);
      erase[index] = true;
    }
  }
  EraseOperators(graph, erase);
}

// The port after one more cast. Nothing if it is as it should be.
std::optional<Tensor> Converted(const Tensor& port,
                                const std::optional<StorageType>& storage) {
  const std::optional<UniformType>& type = port.quantization;
  if (!type || type->axis() ||
      (type->storage().bits() != 8 && port.type != ElementType::INT16) ||
      type->storage().Whole() == storage) {
    return std::nullopt;
  }
  if (!storage) return ActivationLike(port, "");
  // LiteRT casts between uint8 and int16 only by way of int8.
  const StorageType next =
      port.type == ElementType::INT8 ? *storage : StorageType::Int8();
  const absl::StatusOr<UniformType> other =
      next.bits() == type->storage().bits()
          ? type->In(next)
          : ChooseActivationType(type->range(), next, {});
  if (!other.ok()) return std::nullopt;
  return QuantizedLike(port, "", *other);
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

absl::StatusOr<Tensor> ConstantQuantizer::operator()(const Tensor& constant,
                                                     const UniformType& type) {
  std::vector<Tensor>& known = made_[ConstantKey(constant)];
  auto same = std::ranges::find(known, type, &Tensor::quantization);
  if (same == known.end()) {
    QCAST_ASSIGN_OR_RETURN(Tensor codes,
                           QuantizeInChunks(constant, type, threads_));
    same = known.insert(same, std::move(codes));
  }
  Tensor result = QuantizedLike(constant, "", type);
  result.data = same->data;
  return result;
}

absl::Status FoldConstantCasts(Subgraph& graph, ConstantQuantizer& quantize) {
  std::vector<bool> erase(graph.operators.size());
  for (size_t index = 0; index < erase.size(); ++index) {
    const Operator& op = graph.operators[index];
    if (!op.is_volatile || !graph.tensors[op.inputs[0]].is_constant()) continue;
    const Tensor& input = graph.tensors[op.inputs[0]];
    Tensor& output = graph.tensors[op.outputs[0]];
    const bool quantizes = op.code == OpCode::QUANTIZE;
    if (!quantizes && BitWidth(input.type) <= 16) continue;
    QCAST_ASSIGN_OR_RETURN(output, quantizes
                                       ? quantize(input, *output.quantization)
                                       : ToFloat32(input));
    erase[index] = true;
  }
  EraseOperators(graph, erase);
  return absl::OkStatus();
}

void SimplifyCasts(Subgraph& graph) {
  DropVolatilePairs(graph);
  JoinCasts(graph);
  DropIdleClamps(graph);
}

void ConvertPorts(Subgraph& graph, const std::optional<StorageType>& storage) {
  for (TensorId& input : graph.inputs) {
    while (const auto port = Converted(graph.tensors[input], storage)) {
      const TensorId inner = std::exchange(input, AddTensor(graph, *port));
      graph.operators.insert(graph.operators.begin(),
                             {OpCode::QUANTIZE, {input}, {inner}});
    }
  }
  for (TensorId& output : graph.outputs) {
    while (const auto port = Converted(graph.tensors[output], storage)) {
      const TensorId inner = std::exchange(output, AddTensor(graph, *port));
      graph.operators.push_back(
          {storage ? OpCode::QUANTIZE : OpCode::DEQUANTIZE, {inner}, {output}});
    }
  }
}

}  // namespace qcast
