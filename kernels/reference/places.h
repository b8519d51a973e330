// What the kernels that scatter have in common: each works out where its values
// go, and these functions take them there.

#ifndef QCAST_KERNELS_REFERENCE_PLACES_H_
#define QCAST_KERNELS_REFERENCE_PLACES_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/reference/kernels.h"

namespace qcast::reference {

// What has this place is dropped.
constexpr int64_t kNowhere = -1;

// Integers wrap, and a bool is a byte that is zero or one.
template <typename T>
T Reduce(Reducer reducer, T have, T value) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  // clang-format off
  switch (reducer) {
    case Reducer::ADD: return static_cast<T>(static_cast<Wide>(have) + static_cast<Wide>(value));
    case Reducer::MUL: return static_cast<T>(static_cast<Wide>(have) * static_cast<Wide>(value));
    case Reducer::MINIMUM: return std::min(have, value);
    case Reducer::MAXIMUM: return std::max(have, value);
    case Reducer::ALL: return have != 0 && value != 0;
    case Reducer::ANY: return have != 0 || value != 0;
    default: return value;
  }
  // clang-format on
}

// Counts the places along a shape's first axes, one for each coordinate.
absl::StatusOr<int64_t> FlatIndex(std::span<const int64_t> coordinates,
                                  const Shape& shape);

// Sets every element to a single value of the same type.
void Fill(const Operand& value, const Operand& output);

// Cuts `values` into a row for each place, and joins each with the row of the
// output that has this number.
void ScatterRows(const Operand& values, const std::vector<int64_t>& places,
                 Reducer reducer, const Operand& output);

}  // namespace qcast::reference

#endif  // QCAST_KERNELS_REFERENCE_PLACES_H_
