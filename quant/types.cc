#include "quant/types.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/os/large.h"

namespace qcast {

absl::StatusOr<StorageType> StorageType::Create(int bits, bool is_signed) {
  QCAST_REQUIRE((bits >= 2 && bits <= 32) || (bits == 64 && is_signed),
                "there is no storage type of ", bits, " bits");
  return StorageType(bits, is_signed);
}

absl::StatusOr<StorageType> StorageType::WithRange(int64_t min,
                                                   int64_t max) const {
  StorageType result = Whole();
  QCAST_REQUIRE(result.min_ <= min && min < max && max <= result.max_,
                "the storage range ", min, ":", max, " does not fit ", bits_,
                " bits");
  result.min_ = min;
  result.max_ = max;
  return result;
}

UniformType::UniformType(StorageType storage, std::optional<int> axis,
                         std::vector<double> scales,
                         std::vector<int64_t> zero_points)
    : storage_(storage),
      axis_(axis),
      scales_(std::move(scales)),
      zero_points_(std::move(zero_points)) {}

absl::StatusOr<UniformType> UniformType::PerTensor(StorageType storage,
                                                   double scale,
                                                   int64_t zero_point) {
  return UniformType(storage, std::nullopt, {scale}, {zero_point}).Checked();
}

absl::StatusOr<UniformType> UniformType::PerAxis(
    StorageType storage, int axis, std::vector<double> scales,
    std::vector<int64_t> zero_points) {
  QCAST_REQUIRE(axis >= 0, "the quantized axis ", axis, " is negative");
  return UniformType(storage, axis, std::move(scales), std::move(zero_points))
      .Checked();
}

absl::StatusOr<UniformType> UniformType::PerBlock(StorageType storage,
                                                  int block_size,
                                                  Buffer scales) {
  constexpr uint16_t kInfinity = 0x7C00;  // Negative ones lie above it.
  QCAST_REQUIRE(storage.is_signed() && storage.bits() <= 8 && block_size > 0,
                "blocks need a size, and signed codes of at most 8 bits");
  QCAST_REQUIRE(std::ranges::all_of(
                    scales.As<uint16_t>(),
                    [](uint16_t bits) { return bits > 0 && bits < kInfinity; }),
                "the scale of a block is not a positive float16");
  Evict(scales.view());
  UniformType type(storage, std::nullopt, {1}, {0});
  type.block_size_ = block_size;
  type.block_scales_ = std::move(scales);
  return type;
}

absl::StatusOr<UniformType> UniformType::Checked() && {
  QCAST_REQUIRE(!scales_.empty() && scales_.size() == zero_points_.size(),
                scales_.size(), " scales do not go with ", zero_points_.size(),
                " zero points");
  using Limits = std::numeric_limits<float>;
  for (const double scale : scales_) {
    QCAST_REQUIRE(scale >= Limits::min() && scale <= Limits::max(),
                  "the scale ", scale, " is not a positive, normal float32");
  }
  for (const int64_t zero_point : zero_points_) {
    QCAST_REQUIRE(zero_point >= storage_.min() && zero_point <= storage_.max(),
                  "the zero point ", zero_point, " is outside ", storage_.min(),
                  ":", storage_.max());
  }
  return std::move(*this);
}

int64_t UniformType::Quantize(float real, int64_t channel) const {
  // LiteRT divides in float32, but 32-bit codes need more digits than that.
  const double steps = storage_.bits() > 16 ? double{real} / scale(channel)
                                            : real / scale(channel);
  const double code =
      std::nearbyint(steps) + static_cast<double>(zero_point(channel));
  if (!(code > static_cast<double>(storage_.min()))) return storage_.min();
  if (code >= static_cast<double>(storage_.max())) return storage_.max();
  return static_cast<int64_t>(code);
}

float UniformType::Dequantize(int64_t code, int64_t channel) const {
  return scale(channel) * static_cast<float>(code - zero_point(channel));
}

Range UniformType::range(int64_t channel) const {
  return {Dequantize(storage_.min(), channel),
          Dequantize(storage_.max(), channel)};
}

UniformType UniformType::In(const StorageType& storage) const {
  return *PerTensor(storage, scale(),
                    zero_point() - storage_.Whole().min() + storage.min());
}

bool UniformType::StoresSameAs(const UniformType& other) const {
  return storage_.Whole() == other.storage_.Whole() && axis_ == other.axis_ &&
         zero_points_ == other.zero_points_ &&
         block_size_ == other.block_size_ &&
         block_scales_ == other.block_scales_ &&
         std::ranges::equal(scales_, other.scales_, [](double a, double b) {
           return static_cast<float>(a) == static_cast<float>(b);
         });
}

absl::StatusOr<CalibratedType> CalibratedType::Create(Range range) {
  QCAST_REQUIRE(
      std::isfinite(range.min) && std::isfinite(range.max) && !range.empty(),
      "the range ", range.min, ":", range.max,
      " must be finite, with the lower end first");
  return CalibratedType(range);
}

}  // namespace qcast
