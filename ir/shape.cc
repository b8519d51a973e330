#include "ir/shape.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_join.h"

namespace qcast {

std::string ToString(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

absl::StatusOr<Shape> CheckedShape(const std::vector<int64_t>& dimensions) {
  QCAST_REQUIRE(dimensions.size() <= kMaxRank, "a rank of ", dimensions.size(),
                " is above the limit of ", kMaxRank);
  double count = 1;
  for (const int64_t size : dimensions) {
    count *= static_cast<double>(std::max<int64_t>(size, 1));
    QCAST_REQUIRE(size >= 0 && size <= std::numeric_limits<int>::max() &&
                      count <= kMaxElements,
                  "the shape [", absl::StrJoin(dimensions, ", "),
                  "] is negative or too large");
  }
  return Shape(dimensions.begin(), dimensions.end());
}

absl::StatusOr<int> CheckedAxis(int64_t axis, int rank) {
  QCAST_REQUIRE(axis >= -rank && axis < rank, "axis ", axis,
                " does not exist at rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return Broadcast(b, a);
  std::vector<int64_t> result(a.begin(), a.end());
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = result[a.size() - b.size() + i];
    QCAST_REQUIRE(size == b[i] || size == 1 || b[i] == 1, "the shapes ",
                  ToString(a), " and ", ToString(b), " do not broadcast");
    if (size == 1) size = b[i];
  }
  return CheckedShape(result);
}

Strides StridesOf(const Shape& shape) {
  Strides strides(shape.size());
  for (int i = 0; i < std::ssize(shape); ++i) {
    strides[i] = NumElements(shape, i + 1);
  }
  return strides;
}

Strides BroadcastStrides(const Shape& shape, const Shape& target) {
  Strides strides = StridesOf(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) strides[i] = 0;
  }
  strides.insert(strides.begin(), target.size() - shape.size(), 0);
  return strides;
}

}  // namespace qcast
