// Quantized types. Each has checked construction: one that exists is valid.

#ifndef QCAST_QUANT_TYPES_H_
#define QCAST_QUANT_TYPES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "base/buffer.h"
#include "base/status.h"
#include "quant/range.h"

namespace qcast {

// The integers that hold quantized values, and the part of them in use.
class StorageType {
 public:
  // The whole range of an integer of 2 to 32 bits, or of a signed one of 64.
  static absl::StatusOr<StorageType> Create(int bits, bool is_signed);

  static constexpr StorageType Int2() { return {2, true}; }
  static constexpr StorageType Int4() { return {4, true}; }
  static constexpr StorageType Int8() { return {8, true}; }
  static constexpr StorageType UInt8() { return {8, false}; }
  static constexpr StorageType Int16() { return {16, true}; }
  static constexpr StorageType Int32() { return {32, true}; }
  static constexpr StorageType Int64() { return {64, true}; }

  absl::StatusOr<StorageType> WithRange(int64_t min, int64_t max) const;

  // Without the lowest code, which makes a signed range symmetric.
  constexpr StorageType Narrow() const {
    StorageType narrow = Whole();
    ++narrow.min_;
    return narrow;
  }
  constexpr StorageType Whole() const { return {bits_, is_signed_}; }

  int bits() const { return bits_; }
  bool is_signed() const { return is_signed_; }
  int64_t min() const { return min_; }
  int64_t max() const { return max_; }

  bool operator==(const StorageType&) const = default;

 private:
  constexpr StorageType(int bits, bool is_signed)
      : bits_(bits),
        is_signed_(is_signed),
        min_(is_signed ? INT64_MIN >> (64 - bits) : 0),
        max_(is_signed ? ~min_ : (int64_t{1} << bits) - 1) {}

  int bits_;
  bool is_signed_;
  int64_t min_;
  int64_t max_;
};

// real = scale * (code - zero_point), with one pair for the whole tensor or one
// for each index along an axis; or with a scale for each block of values.
class UniformType {
 public:
  static absl::StatusOr<UniformType> PerTensor(StorageType storage,
                                               double scale,
                                               int64_t zero_point);
  static absl::StatusOr<UniformType> PerAxis(StorageType storage, int axis,
                                             std::vector<double> scales,
                                             std::vector<int64_t> zero_points);

  // Blocks follow one another along the last axis, and have no zero point.
  // Their scales are float16, and apply on top of a per-tensor scale of one.
  static absl::StatusOr<UniformType> PerBlock(StorageType storage,
                                              int block_size, Buffer scales);

  const StorageType& storage() const { return storage_; }
  std::optional<int> axis() const { return axis_; }
  const std::vector<double>& scales() const { return scales_; }
  const std::vector<int64_t>& zero_points() const { return zero_points_; }

  int block_size() const { return block_size_; }  // Zero without blocks.
  const Buffer& block_scales() const { return block_scales_; }

  // A channel's scale as a file stores it. A per-tensor type takes any channel.
  float scale(int64_t channel = 0) const {
    return static_cast<float>(scales_[axis_ ? channel : 0]);
  }
  int64_t zero_point(int64_t channel = 0) const {
    return zero_points_[axis_ ? channel : 0];
  }

  // Rounds to the nearest code, ties to even, and saturates. NaN becomes the
  // lowest code.
  int64_t Quantize(float real, int64_t channel = 0) const;
  float Dequantize(int64_t code, int64_t channel = 0) const;

  // The real values of the lowest and the highest code.
  Range range(int64_t channel = 0) const;

  // A per-tensor type's real values in another storage of the same width.
  UniformType In(const StorageType& storage) const;

  // Whether a file could not tell the two apart.
  bool StoresSameAs(const UniformType& other) const;

  bool operator==(const UniformType&) const = default;

 private:
  UniformType(StorageType storage, std::optional<int> axis,
              std::vector<double> scales, std::vector<int64_t> zero_points);
  absl::StatusOr<UniformType> Checked() &&;

  StorageType storage_;
  std::optional<int> axis_;
  std::vector<double> scales_;
  std::vector<int64_t> zero_points_;
  int block_size_ = 0;
  Buffer block_scales_;
};

// A float whose range is known, and whose storage is not yet chosen.
class CalibratedType {
 public:
  static absl::StatusOr<CalibratedType> Create(Range range);

  const Range& range() const { return range_; }

  bool operator==(const CalibratedType&) const = default;

 private:
  explicit CalibratedType(Range range) : range_(range) {}

  Range range_;
};

}  // namespace qcast

#endif  // QCAST_QUANT_TYPES_H_
