#include "model/convert.h"

#include <algorithm>

#include "model/edit.h"
#include "quant/dense.h"
#include "quant/float16.h"

namespace qcast {
namespace {

// Gives each 2- or 4-bit code a byte. The first code has the lowest bits.
std::vector<int8_t> Unpack(const Tensor& tensor, const StorageType& storage) {
  const int bits = storage.bits();
  const std::span<const uint8_t> packed = tensor.data.As<uint8_t>();
  std::vector<int8_t> codes(tensor.num_elements());
  for (size_t i = 0; i < codes.size(); ++i) {
    const int code = (packed[i * bits / 8] >> (i * bits % 8)) % (1 << bits);
    codes[i] =
        static_cast<int8_t>(code > storage.max() ? code - (1 << bits) : code);
  }
  return codes;
}

bool IsHalf(ElementType type) {
  return type == ElementType::FLOAT16 || type == ElementType::BFLOAT16;
}

}  // namespace

bool HasRealValues(const Tensor& tensor) {
  if (tensor.is_sparse()) return false;
  if (tensor.quantization || tensor.is_float() || IsHalf(tensor.type)) {
    return true;
  }
  // Integers with parameters that are no UniformType stand for something else.
  for (const Table& stored : tensor.extras.Get<Table::Tables>("quantization")) {
    if (!stored.Get<Table::Reals>("scale").empty() ||
        stored.Find<Table::Tables>("details") != nullptr) {
      return false;
    }
  }
  return VisitElementType(tensor.type, [](auto) {});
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
    DequantizeDense(Unpack(tensor, type->storage()).data(), tensor.shape, *type,
                    values.data());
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
  if (type.storage().bits() < 8) {
    return Unsupported("qcast cannot write codes of under 8 bits");
  }
  Tensor result = QuantizedLike(tensor, "", type);
  std::vector<char> codes(result.num_bytes());
  QuantizeDense(tensor.values<float>().data(), tensor.shape, type,
                codes.data());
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
