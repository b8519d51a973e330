#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/geometry.h"
#include "ir/shape_rules.h"

namespace qcast::shape_rules {
namespace {

// Sizes that a model gives, small enough to add and multiply.
absl::StatusOr<Sizes> Amounts(const Operand& operand, size_t count) {
  const Sizes amounts = operand.Ints();
  QCAST_REQUIRE(amounts.size() == count, "a parameter has ", amounts.size(),
                " values, not ", count);
  for (const int64_t amount : amounts) {
    QCAST_REQUIRE(amount >= 0 && std::in_range<int>(amount), "the size ",
                  amount, " is negative or too large");
  }
  return amounts;
}

absl::StatusOr<int> BlockSize(const Node& node) {
  const int block = node.attributes().block_size;
  QCAST_REQUIRE(node.input(0).rank() == 4 && block > 0 && block < (1 << 15),
                "it needs an image and a valid block size");
  return block;
}

// The blocks of SPACE_TO_BATCH_ND or its inverse, and the margins around them.
absl::StatusOr<std::pair<Sizes, Sizes>> Blocks(const Node& node) {
  const int rank = node.input(0).rank();
  QCAST_REQUIRE(rank == 3 || rank == 4, "its input needs rank 3 or 4");
  const size_t axes = rank - 2;
  QCAST_ASSIGN_OR_RETURN(const Sizes blocks, Amounts(node.input(1), axes));
  QCAST_ASSIGN_OR_RETURN(const Sizes margins, Amounts(node.input(2), 2 * axes));
  for (const int64_t block : blocks) {
    QCAST_REQUIRE(block > 0 && block < (1 << 15), "a block is ", block,
                  " wide");
  }
  return std::pair(blocks, margins);
}

}  // namespace

Result Reshape(const Node& node) {
  Sizes sizes = node.attributes().new_shape;
  if (node.has_input(1) && node.input(1).rank() == 1) {
    sizes = node.input(1).Ints();
  } else if (sizes == Sizes{0}) {
    sizes.clear();  // How old converters wrote a scalar.
  }
  const auto unknown = std::ranges::find(sizes, -1);
  if (unknown != sizes.end()) *unknown = 1;
  QCAST_ASSIGN_OR_RETURN(const Shape known, CheckedShape(sizes));
  const int64_t size = node.input(0).size();
  int64_t count = NumElements(known);
  if (unknown != sizes.end() && count > 0) {
    *unknown = size / count;
    count *= *unknown;
  }
  QCAST_REQUIRE(count == size, "cannot reshape ", ToString(node.input(0).shape),
                " to ", ToString(known));
  return One(sizes);
}

Result Squeeze(const Node& node) {
  const Operand& input = node.input(0);
  const auto axes = node.attributes().squeeze_dims;
  Sizes sizes;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool listed = axes.empty() || std::ranges::count(axes, axis) > 0 ||
                        std::ranges::count(axes, axis - input.rank()) > 0;
    if (!listed || input.shape[axis] != 1) sizes.push_back(input.shape[axis]);
  }
  return One(sizes);
}

Result ExpandDims(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const int axis,
                         ScalarAxis(node.input(1), node.input(0).rank() + 1));
  Sizes sizes = SizesOf(node.input(0).shape);
  sizes.insert(sizes.begin() + axis, 1);
  return One(sizes);
}

Result Transpose(const Node& node) {
  const Operand& input = node.input(0);
  QCAST_ASSIGN_OR_RETURN(const auto listed, AxisFlags(input, node.input(1)));
  QCAST_REQUIRE(node.input(1).size() == input.rank() &&
                    std::ranges::count(listed, true) == input.rank(),
                "its permutation does not list each axis once");
  Sizes sizes;
  for (const int64_t axis : node.input(1).Ints()) {
    sizes.push_back(input.shape[*CheckedAxis(axis, input.rank())]);
  }
  return One(sizes);
}

Result SliceOf(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Slice slice, PlainSlice(node));
  return One(SizesOf(slice.result));
}

Result StridedSliceOf(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Slice slice, StridedSlice(node));
  return One(SizesOf(slice.result));
}

Result UpdateSlice(const Node& node) {
  QCAST_REQUIRE(std::ranges::equal(node.input(1).shape, node.input(0).shape,
                                   std::less_equal()) &&
                    node.input(2).size() == node.input(0).rank(),
                "the update does not fit its input");
  return SameAsInput(node);
}

Result Concatenate(const Node& node) {
  Sizes sizes = SizesOf(node.input(0).shape);
  // LiteRT joins scalars into a list.
  if (sizes.empty()) return Pack(node);
  QCAST_ASSIGN_OR_RETURN(const int axis, CheckedAxis(node.attributes().axis,
                                                     node.input(0).rank()));
  sizes[axis] = 0;
  for (const Operand* input : node.inputs) {
    Shape expected = node.input(0).shape;
    if (axis < input->rank()) expected[axis] = input->shape[axis];
    QCAST_REQUIRE(input->shape == expected, "cannot join ",
                  ToString(node.input(0).shape), " and ",
                  ToString(input->shape));
    sizes[axis] += input->shape[axis];
  }
  return One(sizes);
}

Result Pack(const Node& node) {
  for (const Operand* input : node.inputs) {
    QCAST_REQUIRE(input->shape == node.input(0).shape,
                  "the shapes of its inputs differ");
  }
  QCAST_ASSIGN_OR_RETURN(const int axis, CheckedAxis(node.attributes().axis,
                                                     node.input(0).rank() + 1));
  Sizes sizes = SizesOf(node.input(0).shape);
  sizes.insert(sizes.begin() + axis, std::ssize(node.inputs));
  return One(sizes);
}

Result Unpack(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const int axis, CheckedAxis(node.attributes().axis,
                                                     node.input(0).rank()));
  Sizes sizes = SizesOf(node.input(0).shape);
  QCAST_REQUIRE(sizes[axis] == std::ssize(node.outputs),
                "it needs an output for each index of its axis");
  sizes.erase(sizes.begin() + axis);
  return std::vector<Sizes>(node.outputs.size(), sizes);
}

Result Split(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const int axis,
                         ScalarAxis(node.input(0), node.input(1).rank()));
  Sizes sizes = SizesOf(node.input(1).shape);
  const int64_t parts = std::ssize(node.outputs);
  QCAST_REQUIRE(sizes[axis] % parts == 0, "cannot split ", sizes[axis],
                " into ", parts);
  sizes[axis] /= parts;
  return std::vector<Sizes>(parts, sizes);
}

Result SplitSizes(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const int axis,
                         ScalarAxis(node.input(2), node.input(0).rank()));
  const int whole = node.input(0).shape[axis];
  Sizes parts = node.input(1).Ints();
  int64_t rest = whole;
  for (const int64_t part : parts) {
    rest -= std::clamp<int64_t>(part, 0, whole + 1LL);
  }
  if (const auto open = std::ranges::find(parts, -1); open != parts.end()) {
    *open = std::exchange(rest, 0);
  }
  QCAST_REQUIRE(rest == 0, "its parts do not add up to ", whole);
  std::vector<Sizes> results(parts.size(), SizesOf(node.input(0).shape));
  for (size_t i = 0; i < parts.size(); ++i) results[i][axis] = parts[i];
  return results;
}

Result Pad(const Node& node) {
  Sizes sizes = SizesOf(node.input(0).shape);
  QCAST_ASSIGN_OR_RETURN(const Sizes pads,
                         Amounts(node.input(1), 2 * sizes.size()));
  QCAST_REQUIRE(!node.has_input(2) || node.input(2).size() == 1,
                "its padding value is not one number");
  for (size_t i = 0; i < pads.size(); ++i) sizes[i / 2] += pads[i];
  return One(sizes);
}

Result MirrorPad(const Node& node) {
  const Shape& shape = node.input(0).shape;
  QCAST_ASSIGN_OR_RETURN(const Sizes pads,
                         Amounts(node.input(1), 2 * shape.size()));
  const int edge = node.attributes().mode == MirrorMode::REFLECT ? 1 : 0;
  for (size_t i = 0; i < pads.size(); ++i) {
    QCAST_REQUIRE(pads[i] + edge <= shape[i / 2],
                  "it mirrors more than its input holds");
  }
  return Pad(node);
}

Result Gather(const Node& node) {
  const Shape& table = node.input(0).shape;
  const Shape& indices = node.input(1).shape;
  QCAST_ASSIGN_OR_RETURN(const int axis, CheckedAxis(node.attributes().axis,
                                                     node.input(0).rank()));
  int batch = node.attributes().batch_dims;
  if (batch < 0) batch += node.input(1).rank();
  QCAST_REQUIRE(
      batch >= 0 && batch <= std::min(axis, node.input(1).rank()) &&
          std::equal(table.begin(), table.begin() + batch, indices.begin()),
      "its batch dimensions differ");
  Sizes sizes(table.begin(), table.begin() + axis);
  sizes.insert(sizes.end(), indices.begin() + batch, indices.end());
  sizes.insert(sizes.end(), table.begin() + axis + 1, table.end());
  return One(sizes);
}

Result GatherNd(const Node& node) {
  const Shape& table = node.input(0).shape;
  const Shape& indices = node.input(1).shape;
  QCAST_REQUIRE(!indices.empty() && indices.back() <= std::ssize(table),
                "its indices have more axes than its input");
  Sizes sizes(indices.begin(), indices.end() - 1);
  sizes.insert(sizes.end(), table.begin() + indices.back(), table.end());
  return One(sizes);
}

Result Lookup(const Node& node) {
  QCAST_REQUIRE(node.input(0).rank() == 1 && node.input(1).rank() >= 2,
                "it needs a list of ids and a table");
  Sizes sizes = SizesOf(node.input(1).shape);
  sizes[0] = node.input(0).size();
  return One(sizes);
}

Result Tile(const Node& node) {
  const Shape& shape = node.input(0).shape;
  QCAST_ASSIGN_OR_RETURN(Sizes sizes, Amounts(node.input(1), shape.size()));
  for (size_t i = 0; i < shape.size(); ++i) sizes[i] *= shape[i];
  return One(sizes);
}

Result BroadcastTo(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Shape target,
                         CheckedShape(node.input(1).Ints()));
  QCAST_ASSIGN_OR_RETURN(const Shape both,
                         Broadcast(node.input(0).shape, target));
  QCAST_REQUIRE(both == target, "cannot broadcast ",
                ToString(node.input(0).shape), " to ", ToString(target));
  return One(SizesOf(target));
}

Result Reverse(const Node& node) {
  QCAST_RETURN_IF_ERROR(AxisFlags(node.input(0), node.input(1)).status());
  return SameAsInput(node);
}

Result Fill(const Node& node) {
  QCAST_REQUIRE(node.input(1).size() == 1, "its value is not one number");
  return One(node.input(0).Ints());
}

Result SpaceToDepth(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const int64_t block, BlockSize(node));
  const Shape& shape = node.input(0).shape;
  QCAST_REQUIRE(shape[1] % block == 0 && shape[2] % block == 0,
                "its blocks do not tile ", ToString(shape));
  return One(
      {shape[0], shape[1] / block, shape[2] / block, shape[3] * block * block});
}

Result DepthToSpace(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const int64_t block, BlockSize(node));
  const Shape& shape = node.input(0).shape;
  QCAST_REQUIRE(shape[3] % (block * block) == 0,
                "its blocks do not divide the channels of ", ToString(shape));
  return One({shape[0], shape[1] * block, shape[2] * block,
              shape[3] / (block * block)});
}

Result SpaceToBatch(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const auto parameters, Blocks(node));
  const auto& [blocks, pads] = parameters;
  Sizes sizes = SizesOf(node.input(0).shape);
  for (size_t i = 0; i < blocks.size(); ++i) {
    const int64_t padded = sizes[i + 1] + pads[2 * i] + pads[2 * i + 1];
    QCAST_REQUIRE(padded % blocks[i] == 0, "its blocks do not tile its input");
    sizes[0] *= blocks[i];
    sizes[i + 1] = padded / blocks[i];
  }
  return One(sizes);
}

Result BatchToSpace(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const auto parameters, Blocks(node));
  const auto& [blocks, crops] = parameters;
  Sizes sizes = SizesOf(node.input(0).shape);
  for (size_t i = 0; i < blocks.size(); ++i) {
    QCAST_REQUIRE(sizes[0] % blocks[i] == 0,
                  "its blocks do not divide its batch");
    sizes[0] /= blocks[i];
    sizes[i + 1] = sizes[i + 1] * blocks[i] - crops[2 * i] - crops[2 * i + 1];
  }
  return One(sizes);
}

}  // namespace qcast::shape_rules
