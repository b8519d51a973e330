#ifndef QCAST_QUANT_RANGE_H_
#define QCAST_QUANT_RANGE_H_

#include <algorithm>
#include <limits>

namespace qcast {

// A closed interval of real values. The default one is empty.
struct Range {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  // Values this large only mean "never the maximum" or "masked out". They stay
  // out of every range, and saturate when quantized.
  static constexpr float kSentinel = 1e30F;

  static constexpr Range All() { return {-kInfinity, kInfinity}; }

  bool empty() const { return !(min <= max); }
  float magnitude() const { return empty() ? 0 : std::max(-min, max); }
  // Once widened to hold zero, as every quantized range is.
  float width() const { return std::max(max, 0.0F) - std::min(min, 0.0F); }

  Range Union(const Range& other) const {
    return {std::min(min, other.min), std::max(max, other.max)};
  }
  Range ClampedTo(const Range& limits) const {
    return {limits.Clamp(min), limits.Clamp(max)};
  }
  float Clamp(float value) const { return std::clamp(value, min, max); }

  bool operator==(const Range&) const = default;

  float min = kInfinity;
  float max = -kInfinity;
};

}  // namespace qcast

#endif  // QCAST_QUANT_RANGE_H_
