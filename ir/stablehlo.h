// What the options of StableHLO's gather, scatter, pad and windowed reduction
// mean, for both their shape rules and their kernels. DILATE and REDUCE_WINDOW
// are special cases of the last two.

#ifndef QCAST_IR_STABLEHLO_H_
#define QCAST_IR_STABLEHLO_H_

#include <cstdint>
#include <vector>

#include "ir/shape_rules.h"

namespace qcast {

// A gather takes windows out of its first input, and a scatter puts them in.
// Their tensor has the windows' axes, and between those the axes of the indices
// but for the one along which each index vector lies.
struct IndexedWindows {
  static absl::StatusOr<IndexedWindows> Of(const Node& node);

  // Whether a window can lie partly outside. LiteRT scatters the rest of such a
  // window, and XLA none of it.
  bool CanOverhang() const;

  std::vector<int64_t> shape;  // Of the windows' tensor.
  // For each of its axes, the first input's axis; -1 for one of the indices'.
  std::vector<int> input_axes;
  std::vector<int64_t> sizes;    // Of a window, by the first input's axis.
  std::vector<int64_t> indexed;  // The axis that each part of a vector is for.
  Strides index_strides;         // By the axis of the windows' tensor.
  int64_t vector_stride = 0;
};

// A first input with padding around and between its elements. That around them
// may be negative.
struct Spread {
  static absl::StatusOr<Spread> Of(const Node& node);

  std::vector<int64_t> starts;
  std::vector<int64_t> steps;
  Shape shape;
};

// The windows that a reduction takes of its spread input.
struct SlidingWindows {
  static absl::StatusOr<SlidingWindows> Of(const Node& node);

  Spread spread;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Reducer reducer = Reducer::UNSUPPORTED;
};

namespace shape_rules {

Result GatherWindows(const Node& node);
Result ScatterWindows(const Node& node);
Result SpreadOut(const Node& node);
Result ReduceWindows(const Node& node);

}  // namespace shape_rules
}  // namespace qcast

#endif  // QCAST_IR_STABLEHLO_H_
