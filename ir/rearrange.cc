#include "ir/rearrange.h"

#include <algorithm>
#include <cstring>

#include "quant/runs.h"

namespace qcast {
namespace {

template <int Width>
void CopyRun(const char* from, int64_t stride, int64_t count, char* to) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * Width, from + i * stride * Width, Width);
  }
}

Tensor Strided(Tensor constant, const Shape& shape, const Strides& strides) {
  const Buffer source = Unpacked(constant);
  const int width = std::max(ByteWidth(constant.type), 1);
  const auto copy = width == 1   ? CopyRun<1>
                    : width == 2 ? CopyRun<2>
                    : width == 4 ? CopyRun<4>
                    : width == 8 ? CopyRun<8>
                                 : CopyRun<16>;
  const int64_t size = NumElements(shape);
  const int64_t run = shape.empty() ? 1 : shape.back();
  std::vector<char> bytes(size * width);
  for (int64_t first = 0; first < size; first += run) {
    int64_t offset = 0;
    int64_t rest = first;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      offset += rest % shape[axis] * strides[axis];
    }
    copy(source.data() + offset * width, shape.empty() ? 0 : strides.back(),
         run, &bytes[first * width]);
  }
  constant.shape = shape;
  constant.shape_signature.clear();
  constant.data = Packed(Buffer::Own(std::move(bytes)), constant.type);
  return constant;
}

std::optional<int> ScaledAxis(const Tensor& tensor) {
  return tensor.quantization ? tensor.quantization->axis() : std::nullopt;
}

void MoveScales(int64_t axis, Tensor& tensor) {
  const UniformType& type = *tensor.quantization;
  tensor.quantization =
      *UniformType::PerAxis(type.storage(), static_cast<int>(axis),
                            type.scales(), type.zero_points());
}

}  // namespace

Tensor Transposed(const Tensor& constant, const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return constant;
  const Strides own = StridesOf(constant.shape);
  Shape shape;
  Strides strides;
  for (const int axis : order) {
    shape.push_back(constant.shape[axis]);
    strides.push_back(own[axis]);
  }
  Tensor result = Strided(constant, shape, strides);
  if (const auto axis = ScaledAxis(constant)) {
    MoveScales(std::ranges::find(order, *axis) - order.begin(), result);
  }
  return result;
}

Tensor BroadcastTo(const Tensor& constant, const Shape& shape) {
  if (constant.shape == shape) return constant;
  Tensor result =
      Strided(constant, shape, BroadcastStrides(constant.shape, shape));
  if (const auto axis = ScaledAxis(constant)) {
    MoveScales(*axis + result.rank() - constant.rank(), result);
  }
  return result;
}

std::optional<Tensor> Reshaped(const Tensor& constant, const Shape& shape) {
  Tensor result = constant;
  result.shape = shape;
  result.shape_signature.clear();
  const auto axis = ScaledAxis(constant);
  if (!axis) return result;
  for (int i = 0; i < result.rank(); ++i) {
    if (shape[i] == constant.shape[*axis] &&
        NumElements(shape, 0, i) == NumElements(constant.shape, 0, *axis)) {
      MoveScales(i, result);
      return result;
    }
  }
  return std::nullopt;
}

Buffer Unpacked(const Tensor& constant) {
  if (BitWidth(constant.type) >= 8) {
    return constant.data.Slice(0, constant.num_bytes());
  }
  std::vector<int8_t> codes(constant.num_elements());
  UnpackCodes(constant.data.As<uint8_t>().data(), *StorageOf(constant.type),
              codes);
  return Buffer::Own(std::move(codes));
}

Buffer Packed(const Buffer& elements, ElementType type) {
  const int bits = BitWidth(type);
  if (bits >= 8) return elements;
  std::vector<uint8_t> packed((elements.size() * bits + 7) / 8);
  PackCodes(elements.As<int8_t>(), bits, packed.data());
  return Buffer::Own(std::move(packed));
}

}  // namespace qcast
