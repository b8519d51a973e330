#include "ir/rows.h"

#include <vector>

namespace qcast {

absl::StatusOr<UniformType> TypeOfRows(const UniformType& type, int64_t first,
                                       int64_t count, int64_t width) {
  if (const int block = type.block_size(); block > 0) {
    const size_t row_bytes = width / block * sizeof(uint16_t);
    return UniformType::PerBlock(
        type.storage(), block,
        type.block_scales().Slice(first * row_bytes, count * row_bytes));
  }
  if (type.axis() != 0) return type;
  const auto part = [&](const auto& list) {
    return std::vector(list.begin() + first, list.begin() + first + count);
  };
  return UniformType::PerAxis(type.storage(), 0, part(type.scales()),
                              part(type.zero_points()));
}

absl::StatusOr<Tensor> RowsOf(Tensor constant, int64_t first, int64_t count) {
  const int64_t width = NumElements(constant.shape, 1);
  constant.shape[0] = static_cast<int>(count);
  constant.shape_signature.clear();
  constant.data = constant.data.Slice(
      first * width * BitWidth(constant.type) / 8, constant.num_bytes());
  if (constant.quantization) {
    QCAST_ASSIGN_OR_RETURN(
        constant.quantization,
        TypeOfRows(*constant.quantization, first, count, width));
  }
  return constant;
}

}  // namespace qcast
