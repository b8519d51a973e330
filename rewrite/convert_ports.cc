#include "ir/edit.h"
#include "quant/choose.h"
#include "rewrite/casts.h"

namespace qcast {
namespace {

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

void ConvertPorts(Subgraph& graph, const std::optional<StorageType>& storage) {
  for (TensorId& input : graph.inputs) {
    while (const auto port = Converted(graph.tensors[input], storage)) {
      const TensorId inner = std::exchange(input, AddTensor(graph, *port));
      graph.operators.insert(
          graph.operators.begin(),
          {.code = OpCode::QUANTIZE, .inputs = {input}, .outputs = {inner}});
    }
  }
  for (TensorId& output : graph.outputs) {
    while (const auto port = Converted(graph.tensors[output], storage)) {
      const TensorId inner = std::exchange(output, AddTensor(graph, *port));
      graph.operators.push_back(
          {.code = storage ? OpCode::QUANTIZE : OpCode::DEQUANTIZE,
           .inputs = {inner},
           .outputs = {output}});
    }
  }
}

}  // namespace qcast
