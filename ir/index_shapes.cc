#include <algorithm>

#include "ir/distinct.h"
#include "ir/shape_rules.h"

namespace qcast::shape_rules {
namespace {

// The sizes of `first`, then those of `rest` from an axis on.
template <typename Rest>
Sizes Joined(Sizes first, const Rest& rest, size_t axis) {
  first.insert(first.end(), rest.begin() + axis, rest.end());
  return first;
}

Result SegmentRows(const Node& node, int64_t count) {
  const Shape& data = node.input(0).shape;
  const Shape& ids = node.input(1).shape;
  QCAST_REQUIRE(ids.size() <= data.size() &&
                    std::equal(ids.begin(), ids.end(), data.begin()),
                "ids of shape ", ToString(ids), " do not fit data of shape ",
                ToString(data));
  return One(Joined({count}, data, ids.size()));
}

}  // namespace

Result ScatterNd(const Node& node) {
  Sizes places = SizesOf(node.input(0).shape);
  const Sizes sizes = node.input(2).Ints();
  QCAST_REQUIRE(!places.empty() && places.back() <= std::ssize(sizes),
                "its indices have more axes than its result");
  const int64_t axes = places.back();
  places.pop_back();
  QCAST_REQUIRE(SizesOf(node.input(1).shape) == Joined(places, sizes, axes),
                "its updates do not fit its indices and its result");
  return One(sizes);
}

Result SparseToDense(const Node& node) {
  const Shape& indices = node.input(0).shape;
  const Sizes sizes = node.input(1).Ints();
  QCAST_REQUIRE(
      indices.size() <= 2 && NumElements(indices, 1) == std::ssize(sizes),
      "its indices do not have the rank of its result");
  if (node.input(2).rank() > 0) {
    QCAST_RETURN_IF_ERROR(CheckSize(node, 2, NumElements(indices, 0, 1)));
  }
  QCAST_RETURN_IF_ERROR(CheckSize(node, 3, 1));
  return One(sizes);
}

Result SortedSegments(const Node& node) {
  QCAST_RETURN_IF_ERROR(CheckInput(node, 1, ElementType::INT32));
  const Sizes ids = node.input(1).Ints();
  QCAST_REQUIRE(std::ranges::is_sorted(ids), "its ids are not sorted");
  return SegmentRows(node, ids.empty() ? 0 : ids.back() + 1);
}

Result Segments(const Node& node) {
  QCAST_RETURN_IF_ERROR(CheckSize(node, 2, 1));
  return SegmentRows(node, node.input(2).Ints()[0]);
}

Result SparseLookup(const Node& node) {
  const Shape& indices = node.input(1).shape;
  const Shape& table = node.input(4).shape;
  Sizes sizes = node.input(2).Ints();
  QCAST_REQUIRE(indices.size() == 2 && indices[1] == std::ssize(sizes) &&
                    !sizes.empty() && table.size() >= 2,
                "its indices or its table have the wrong rank");
  QCAST_RETURN_IF_ERROR(CheckSize(node, 0, indices[0]));
  QCAST_RETURN_IF_ERROR(CheckSize(node, 3, indices[0]));
  sizes.pop_back();
  return One(Joined(sizes, table, 1));
}

Result KeyedLookup(const Node& node) {
  const Operand& table = node.input(2);
  const int64_t count = node.input(0).size();
  QCAST_REQUIRE(table.rank() > 0, "its table is a scalar");
  QCAST_RETURN_IF_ERROR(CheckSize(node, 1, table.shape[0]));
  QCAST_RETURN_IF_ERROR(CheckOutputs(
      node, {table.quantization != nullptr ? ElementType::FLOAT32 : table.type,
             ElementType::UINT8}));
  return std::vector<Sizes>{Joined({count}, table.shape, 1), {count}};
}

Result Unique(const Node& node) {
  const Operand& input = node.input(0);
  QCAST_RETURN_IF_ERROR(CheckInput(node, 0, node.output().type));
  QCAST_REQUIRE(node.output().quantization == nullptr,
                "its output is quantized");
  return std::vector<Sizes>{{std::ssize(FindDistinct(input).firsts)},
                            {input.size()}};
}

Result ReverseSequence(const Node& node) {
  const Shape& shape = node.input(0).shape;
  const int batch = node.attributes().batch_dim;
  const int steps = node.attributes().seq_dim;
  QCAST_REQUIRE(batch != steps && std::min(batch, steps) >= 0 &&
                    std::max(batch, steps) < std::ssize(shape),
                "it needs two different axes of its input");
  QCAST_RETURN_IF_ERROR(CheckSize(node, 1, shape[batch]));
  return SameAsInput(node);
}

Result Diagonal(const Node& node) {
  const Shape& shape = node.input(0).shape;
  QCAST_REQUIRE(!shape.empty(), "its input is a scalar");
  return One(Joined(SizesOf(shape), shape, shape.size() - 1));
}

Result SetDiagonal(const Node& node) {
  const Shape& shape = node.input(0).shape;
  const int rows = node.input(0).rank() - 2;
  QCAST_REQUIRE(rows >= 0, "its input is no matrix");
  QCAST_RETURN_IF_ERROR(CheckSize(
      node, 1,
      NumElements(shape, 0, rows) * std::min(shape[rows], shape.back())));
  return SameAsInput(node);
}

Result Buckets(const Node& node) {
  QCAST_REQUIRE(std::ranges::is_sorted(node.attributes().boundaries),
                "its boundaries are not sorted");
  return SameAsInput(node);
}

}  // namespace qcast::shape_rules
