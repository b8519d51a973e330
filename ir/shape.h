#ifndef QCAST_IR_SHAPE_H_
#define QCAST_IR_SHAPE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"

namespace qcast {

using Shape = std::vector<int>;

// Limits on one tensor, well above real use.
constexpr int kMaxRank = 16;
constexpr int64_t kMaxElements = int64_t{1} << 32;

// The product of the dimensions from `first` up to, and without, `last`.
inline int64_t NumElements(const Shape& shape, int first = 0,
                           int last = kMaxRank) {
  int64_t count = 1;
  for (int i = first; i < last && i < std::ssize(shape); ++i) count *= shape[i];
  return count;
}

// "[1, 32, 32, 3]"
std::string ToString(const Shape& shape);

// Makes a shape from numbers that a file gave, within the limits.
absl::StatusOr<Shape> CheckedShape(const std::vector<int64_t>& dimensions);

// Counts a negative axis from the end.
absl::StatusOr<int> CheckedAxis(int64_t axis, int rank);

// The shape that both broadcast to, by NumPy's rule.
absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b);

// The distance, in elements, between neighbours along each axis.
using Strides = std::vector<int64_t>;
Strides StridesOf(const Shape& shape);

// The strides that read `shape` as if it had been broadcast to `target`.
Strides BroadcastStrides(const Shape& shape, const Shape& target);

}  // namespace qcast

#endif  // QCAST_IR_SHAPE_H_
