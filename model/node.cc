#include "model/node.h"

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

}  // namespace qcast
