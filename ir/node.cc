#include "ir/node.h"

#include <utility>

namespace qcast {

Operand Operand::Of(const Tensor& tensor) {
  return {.type = tensor.type,
          .shape = tensor.shape,
          .quantization = tensor.quantization ? &*tensor.quantization : nullptr,
          .data = const_cast<char*>(tensor.data.data()),
          .is_constant = tensor.is_constant()};
}

std::vector<int64_t> Operand::Ints() const {
  std::vector<int64_t> values(size());
  VisitElementType(type, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      values.assign(as<T>(), as<T>() + size());
    }
  });
  return values;
}

Tensor Operand::Copy(std::string name) const {
  Tensor tensor =
      MakeConstant(std::move(name), type, shape,
                   std::vector<char>(as<char>(), as<char>() + num_bytes()));
  if (quantization != nullptr) tensor.quantization = *quantization;
  return tensor;
}

std::optional<std::vector<int64_t>> ConstantInts(const Subgraph& graph,
                                                 TensorId id) {
  if (id == kNoTensor) return std::nullopt;
  const Tensor& tensor = graph.tensors[id];
  if (!tensor.is_dense_constant() || (tensor.type != ElementType::INT32 &&
                                      tensor.type != ElementType::INT64)) {
    return std::nullopt;
  }
  return Operand::Of(tensor).Ints();
}

DeclaredNode::DeclaredNode(const Subgraph& graph, const Operator& op)
    : Node{.op = &op} {
  const auto add = [&](TensorId id) -> Operand* {
    if (id == kNoTensor) return nullptr;
    return &operands_.emplace_back(Operand::Of(graph.tensors[id]));
  };
  for (const TensorId id : op.inputs) inputs.push_back(add(id));
  for (const TensorId id : op.outputs) outputs.push_back(add(id));
}

}  // namespace qcast
