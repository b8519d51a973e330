#include "ir/stablehlo.h"

#include <algorithm>
#include <set>

namespace qcast {
namespace {

using Ints = Attributes::Ints;

// Keeps products with a tensor's strides within 64 bits.
constexpr int64_t kMostSize = 1 << 30;

// Checks for a number for each of `count` axes. No list stands for all
// `absent`.
absl::StatusOr<Ints> PerAxis(const Ints& values, size_t count, int64_t least,
                             int64_t absent = 1) {
  if (values.empty()) return Ints(count, absent);
  QCAST_REQUIRE(values.size() == count && std::ranges::min(values) >= least &&
                    std::ranges::max(values) <= kMostSize,
                "a list of its options does not have ", count, " numbers from ",
                least, " to ", kMostSize);
  return values;
}

// The axes below `rank` that a list does not name.
absl::StatusOr<Ints> OtherAxes(const Ints& axes, int64_t rank) {
  std::set<int64_t> others;
  for (int axis = 0; axis < rank; ++axis) others.insert(axis);
  for (const int64_t axis : axes) {
    QCAST_REQUIRE(others.erase(axis) == 1, "the axis ", axis,
                  " does not exist or is named twice");
  }
  return Ints(others.begin(), others.end());
}

}  // namespace

absl::StatusOr<IndexedWindows> IndexedWindows::Of(const Node& node) {
  const Attributes& attributes = node.attributes();
  const bool gathers = node.op->code == OpCode::STABLEHLO_GATHER;
  const Shape& input = node.input(0).shape;
  const int vector_axis = attributes.index_vector_dim;
  Shape indices = node.input(1).shape;
  if (vector_axis == std::ssize(indices)) indices.push_back(1);
  IndexedWindows windows = {
      .sizes = Ints(input.size(), 1),
      .indexed = gathers ? attributes.start_index_map
                         : attributes.scatter_dims_to_operand_dims};
  QCAST_REQUIRE(vector_axis >= 0 && vector_axis < std::ssize(indices) &&
                    indices[vector_axis] == std::ssize(windows.indexed),
                "its index vectors do not have a number for each indexed axis");
  QCAST_RETURN_IF_ERROR(OtherAxes(windows.indexed, std::ssize(input)).status());

  const Ints& own =
      gathers ? attributes.offset_dims : attributes.update_window_dims;
  const int64_t rank = std::ssize(own) + std::ssize(indices) - 1;
  QCAST_ASSIGN_OR_RETURN(const Ints kept,
                         OtherAxes(gathers ? attributes.collapsed_slice_dims
                                           : attributes.inserted_window_dims,
                                   std::ssize(input)));
  QCAST_ASSIGN_OR_RETURN(const Ints batch, OtherAxes(own, rank));
  QCAST_REQUIRE(kept.size() == own.size() && std::ranges::is_sorted(own) &&
                    (gathers ? attributes.slice_sizes.size() == input.size()
                             : node.input(2).rank() == rank),
                "the axes of its windows do not fit its operands");
  windows.shape.resize(rank);
  windows.input_axes.resize(rank, -1);
  windows.index_strides.resize(rank);
  for (size_t i = 0; i < own.size(); ++i) {
    windows.input_axes[own[i]] = static_cast<int>(kept[i]);
    windows.shape[own[i]] = windows.sizes[kept[i]] =
        gathers ? attributes.slice_sizes[kept[i]] : node.input(2).shape[own[i]];
  }
  const Strides strides = StridesOf(indices);
  windows.vector_stride = strides[vector_axis];
  for (int i = 0; i < std::ssize(batch); ++i) {
    const int axis = i < vector_axis ? i : i + 1;
    windows.shape[batch[i]] = indices[axis];
    windows.index_strides[batch[i]] = strides[axis];
  }
  return windows;
}

bool IndexedWindows::CanOverhang() const {
  return std::ranges::any_of(indexed,
                             [&](int64_t axis) { return sizes[axis] > 1; });
}

absl::StatusOr<Spread> Spread::Of(const Node& node) {
  const Attributes& attributes = node.attributes();
  const Shape& input = node.input(0).shape;
  const size_t rank = input.size();
  const bool dilates = node.op->code == OpCode::DILATE;
  QCAST_RETURN_IF_ERROR(shape_rules::CheckSize(node, dilates ? 2 : 1, 1));
  // Each operator has only some of these lists.
  QCAST_ASSIGN_OR_RETURN(const Ints low, PerAxis(attributes.edge_padding_low,
                                                 rank, -kMostSize, 0));
  QCAST_ASSIGN_OR_RETURN(const Ints high, PerAxis(attributes.edge_padding_high,
                                                  rank, -kMostSize, 0));
  QCAST_ASSIGN_OR_RETURN(const Ints pairs, PerAxis(attributes.window_padding,
                                                   2 * rank, -kMostSize, 0));
  QCAST_ASSIGN_OR_RETURN(const Ints gaps,
                         PerAxis(attributes.interior_padding, rank, 0, 0));
  QCAST_ASSIGN_OR_RETURN(
      const Ints dilations,
      PerAxis(dilates ? node.input(1).Ints() : attributes.base_dilations, rank,
              1));
  Spread spread;
  Ints sizes;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t start =
        spread.starts.emplace_back(low[axis] + pairs[2 * axis]);
    const int64_t step =
        spread.steps.emplace_back(gaps[axis] + dilations[axis]);
    const int64_t extent = input[axis] == 0 ? 0 : (input[axis] - 1) * step + 1;
    sizes.push_back(start + extent + high[axis] + pairs[2 * axis + 1]);
  }
  QCAST_ASSIGN_OR_RETURN(spread.shape, CheckedShape(sizes));
  return spread;
}

absl::StatusOr<SlidingWindows> SlidingWindows::Of(const Node& node) {
  const Attributes& attributes = node.attributes();
  const bool has_inputs = node.op->code == OpCode::REDUCE_WINDOW;
  const auto list = [&](int input, const Ints& attribute) {
    return PerAxis(has_inputs ? node.input(input).Ints() : attribute,
                   node.input(0).rank(), 1);
  };
  SlidingWindows windows = {.reducer = has_inputs ? attributes.reduce_function
                                                  : attributes.region};
  QCAST_REQUIRE(
      windows.reducer >= Reducer::ADD && windows.reducer <= Reducer::ANY,
      "LiteRT does not know its reduction");
  QCAST_ASSIGN_OR_RETURN(windows.spread, Spread::Of(node));
  QCAST_ASSIGN_OR_RETURN(windows.sizes, list(2, attributes.window_dimensions));
  QCAST_ASSIGN_OR_RETURN(windows.strides, list(3, attributes.window_strides));
  QCAST_ASSIGN_OR_RETURN(windows.dilations,
                         list(4, attributes.window_dilations));
  return windows;
}

namespace shape_rules {

Result GatherWindows(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const IndexedWindows windows,
                         IndexedWindows::Of(node));
  QCAST_REQUIRE(
      std::ranges::equal(windows.sizes, node.input(0).shape, std::less_equal()),
      "its windows are larger than its input");
  return One(windows.shape);
}

Result ScatterWindows(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const IndexedWindows windows,
                         IndexedWindows::Of(node));
  QCAST_REQUIRE(windows.shape == SizesOf(node.input(2).shape),
                "its updates do not fit its indices");
  QCAST_REQUIRE(node.attributes().region != Reducer::UNSUPPORTED,
                "LiteRT does not know what its region computes");
  return SameAsInput(node);
}

Result SpreadOut(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Spread spread, Spread::Of(node));
  return One(SizesOf(spread.shape));
}

Result ReduceWindows(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const SlidingWindows windows,
                         SlidingWindows::Of(node));
  Sizes sizes;
  for (size_t axis = 0; axis < windows.sizes.size(); ++axis) {
    const int64_t last = (windows.sizes[axis] - 1) * windows.dilations[axis];
    const int64_t spare = windows.spread.shape[axis] - 1 - last;
    sizes.push_back(spare < 0 ? 0 : spare / windows.strides[axis] + 1);
  }
  return One(sizes);
}

}  // namespace shape_rules
}  // namespace qcast
