#include "ir/convert.h"

#include <algorithm>

#include "ir/edit.h"
#include "quant/dense.h"
#include "quant/float16.h"
#include "quant/runs.h"

namespace qcast {

bool FitsBlocks(const UniformType& type, const Shape& shape) {
  return shape.size() == 2 && shape[1] % type.block_size() == 0 &&
         std::ssize(type.block_scales().As<uint16_t>()) ==
             NumElements(shape) / type.block_size();
}

Tensor BlockScalesOf(const Tensor& tensor) {
  const UniformType& type = *tensor.quantization;
  return {.name = tensor.name + "/scales",
          .type = ElementType::FLOAT16,
          .shape = {tensor.shape[0], tensor.shape[1] / type.block_size()},
          .data = type.block_scales()};
}

bool HasRealValues(const Tensor& tensor) {
  if (tensor.is_sparse) return false;
  if (tensor.quantization || tensor.is_float() || IsHalf(tensor.type)) {
    return true;
  }
  return !tensor.has_other_quantization &&
         VisitElementType(tensor.type, [](auto) {});
}

absl::StatusOr<Tensor> ToFloat32(const Tensor& tensor) {
  if (!HasRealValues(tensor)) {
    return Unsupported("qcast cannot read the values of '", tensor.name, "' (",
                       ToString(tensor.type), ")");
  }
  if (tensor.is_float()) return tensor;
  std::vector<float> values(tensor.num_elements());
  if (const auto& type = tensor.quantization;
      type && type->storage().bits() < 8) {
    std::vector<int8_t> codes(values.size());
    UnpackCodes(tensor.data.As<uint8_t>().data(), type->storage(), codes);
    DequantizeDense(codes.data(), tensor.shape, *type, values.data());
  } else if (type) {
    DequantizeDense(tensor.data.data(), tensor.shape, *type, values.data());
  } else if (IsHalf(tensor.type)) {
    std::ranges::transform(
        tensor.values<uint16_t>(), values.begin(),
        tensor.type == ElementType::FLOAT16 ? FromFloat16 : FromBfloat16);
  } else {
    VisitElementType(tensor.type, [&]<typename T>(T) {
      std::ranges::copy(tensor.values<T>(), values.begin());
    });
  }
  Tensor result = ActivationLike(tensor, "");
  result.data = Buffer::Own(std::move(values));
  return result;
}

absl::StatusOr<Tensor> Quantize(const Tensor& tensor, const UniformType& type) {
  const std::optional<int> axis = type.axis();
  QCAST_REQUIRE(!axis || (*axis < tensor.rank() &&
                          tensor.shape[*axis] == std::ssize(type.scales())),
                type.scales().size(), " scales do not fit '", tensor.name,
                "' of shape ", ToString(tensor.shape));
  QCAST_REQUIRE(type.block_size() == 0 || FitsBlocks(type, tensor.shape),
                "the blocks do not fit '", tensor.name, "' of shape ",
                ToString(tensor.shape));
  Tensor result = QuantizedLike(tensor, "", type);
  const int bits = type.storage().bits();
  std::vector<uint8_t> codes(result.num_bytes());
  std::vector<int8_t> unpacked(bits < 8 ? tensor.num_elements() : 0);
  QuantizeDense(tensor.values<float>().data(), tensor.shape, type,
                bits < 8 ? static_cast<void*>(unpacked.data()) : codes.data());
  if (bits < 8) PackCodes(unpacked, bits, codes.data());
  result.data = Buffer::Own(std::move(codes));
  return result;
}

Tensor ToFloat16(const Tensor& tensor) {
  std::vector<uint16_t> halves(tensor.num_elements());
  std::ranges::transform(tensor.values<float>(), halves.begin(),
                         [](float value) { return ToFloat16(value); });
  return MakeConstant(tensor.name, ElementType::FLOAT16, tensor.shape,
                      std::move(halves));
}

}  // namespace qcast
