// Operators that move data in a regular pattern. Each is a few strided copies,
// on elements of any type, and fast enough for the tuned path too.

#include <algorithm>
#include <cstring>

#include "ir/op_description.h"
#include "kernels/loops.h"
#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

struct View {
  explicit View(const Operand& operand)
      : View(operand, StridesOf(operand.shape)) {}
  View(const Operand& operand, Strides strides)
      : data(operand.as<char>()),
        width(ByteWidth(operand.type)),
        strides(std::move(strides)) {}

  // Moves the origin along an axis.
  View& Skip(size_t axis, int64_t count) {
    offset += strides[axis] * count;
    return *this;
  }

  char* data;
  int64_t width;
  Strides strides;
  int64_t offset = 0;
};

absl::Status Copy(const Shape& shape, const View& from, const View& to) {
  const StridedLoop<2> loop(shape, {from.strides, to.strides});
  const auto copy_as = [&]<typename T>(T) {
    loop.ForEachRun([&](const auto& at) {
      const T* source =
          reinterpret_cast<const T*>(from.data) + from.offset + at[0];
      T* target = reinterpret_cast<T*>(to.data) + to.offset + at[1];
      if (loop.step(0) == 1 && loop.step(1) == 1) {
        std::copy_n(source, loop.length(), target);
        return;
      }
      for (int64_t i = 0; i < loop.length(); ++i) {
        target[i * loop.step(1)] = source[i * loop.step(0)];
      }
    });
  };
  if (to.width == 1) copy_as(int8_t{});
  if (to.width == 2) copy_as(int16_t{});
  if (to.width == 4) copy_as(int32_t{});
  if (to.width == 8) copy_as(int64_t{});
  return absl::OkStatus();
}

absl::Status CopyToOutput(const Node& node, const Shape& shape,
                          const View& from) {
  return Copy(shape, from, View(node.output(), StridesOf(shape)));
}

absl::Status Broadcast(const Operand& input, const Operand& output) {
  const Shape shape = input.size() == 1 ? Shape() : input.shape;
  return Copy(output.shape, View(input, BroadcastStrides(shape, output.shape)),
              View(output));
}

void FillWithZero(const Operand& output) {
  if (output.quantization == nullptr) {
    std::fill_n(output.as<char>(), output.num_bytes(), 0);
    return;
  }
  const int64_t zero = output.quantization->zero_point();
  VisitElementType(output.type, [&]<typename T>(T) {
    std::fill_n(output.as<T>(), output.size(), static_cast<T>(zero));
  });
}

absl::Status Reshape(const Node& node) {
  std::copy_n(node.input(0).as<char>(), node.input(0).num_bytes(),
              node.output().as<char>());
  return absl::OkStatus();
}

// Reads the input as `shape`, and writes its axes in another order.
absl::Status Permute(const Node& node, const Shape& shape,
                     const std::vector<int64_t>& order) {
  const Strides strides = StridesOf(shape);
  Shape permuted;
  View from(node.input(0), {});
  for (int64_t axis : order) {
    if (axis < 0) axis += std::ssize(shape);
    permuted.push_back(shape[axis]);
    from.strides.push_back(strides[axis]);
  }
  return CopyToOutput(node, permuted, from);
}

absl::Status Transpose(const Node& node) {
  return Permute(node, node.input(0).shape, node.input(1).Ints());
}

absl::Status SpaceToDepth(const Node& node) {
  const int block = node.attributes().block_size;
  const Shape& to = node.output().shape;
  return Permute(node,
                 {to[0], to[1], block, to[2], block, node.input(0).shape[3]},
                 {0, 1, 3, 2, 4, 5});
}

absl::Status DepthToSpace(const Node& node) {
  const int block = node.attributes().block_size;
  const Shape& from = node.input(0).shape;
  return Permute(
      node, {from[0], from[1], from[2], block, block, node.output().shape[3]},
      {0, 1, 3, 2, 4, 5});
}

template <absl::StatusOr<Slice> (*kGeometry)(const Node&)>
absl::Status TakeSlice(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Slice slice, kGeometry(node));
  View from(node.input(0));
  for (size_t axis = 0; axis < slice.sizes.size(); ++axis) {
    from.Skip(axis, slice.starts[axis]);
    if (slice.sizes[axis] > 1) from.strides[axis] *= slice.steps[axis];
  }
  return CopyToOutput(node, slice.sizes, from);
}

absl::Status UpdateSlice(const Node& node) {
  QCAST_RETURN_IF_ERROR(Reshape(node));
  const Operand& update = node.input(1);
  const std::vector<int64_t> starts = node.input(2).Ints();
  View to(node.output());
  for (int axis = 0; axis < update.rank(); ++axis) {
    const int last = node.output().shape[axis] - update.shape[axis];
    to.Skip(axis, std::clamp<int64_t>(starts[axis], 0, last));
  }
  return Copy(update.shape, View(update), to);
}

// Copies between `whole` and `parts`, which follow each other along an axis.
template <typename Parts>
absl::Status CopyParts(const Operand& whole, int64_t axis, const Parts& parts,
                       bool into_whole) {
  QCAST_ASSIGN_OR_RETURN(const int index, CheckedAxis(axis, whole.rank()));
  const auto rows = static_cast<int>(NumElements(whole.shape, 0, index));
  View place(whole, {NumElements(whole.shape, index), 1});
  for (const Operand* part : parts) {
    const Shape shape = {rows, static_cast<int>(part->size() / rows)};
    const View own(*part, StridesOf(shape));
    QCAST_RETURN_IF_ERROR(into_whole ? Copy(shape, own, place)
                                     : Copy(shape, place, own));
    place.Skip(1, shape[1]);
  }
  return absl::OkStatus();
}

absl::Status Join(const Node& node) {
  return CopyParts(node.output(), node.attributes().axis, node.inputs, true);
}

absl::Status Unpack(const Node& node) {
  return CopyParts(node.input(0), node.attributes().axis, node.outputs, false);
}

template <int kData, int kAxis>
absl::Status Split(const Node& node) {
  return CopyParts(node.input(kData), node.input(kAxis).Ints()[0], node.outputs,
                   false);
}

absl::Status CopyInsidePadding(const Node& node) {
  const std::vector<int64_t> pads = node.input(1).Ints();
  View to(node.output());
  for (size_t axis = 0; axis < to.strides.size(); ++axis) {
    to.Skip(axis, pads[2 * axis]);
  }
  return Copy(node.input(0).shape, View(node.input(0)), to);
}

absl::Status Pad(const Node& node) {
  if (node.has_input(2)) {
    QCAST_RETURN_IF_ERROR(Broadcast(node.input(2), node.output()));
  } else {
    FillWithZero(node.output());
  }
  return CopyInsidePadding(node);
}

// Mirrors along one axis after another, so corners come from finished edges.
absl::Status MirrorPad(const Node& node) {
  QCAST_RETURN_IF_ERROR(Pad(node));
  const Operand& output = node.output();
  const std::vector<int64_t> pads = node.input(1).Ints();
  const int edge = node.attributes().mode == MirrorMode::REFLECT ? 1 : 0;
  for (size_t axis = 0; axis < output.shape.size(); ++axis) {
    const auto mirror = [&](int64_t source, int64_t target, int64_t count) {
      Shape shape = output.shape;
      shape[axis] = static_cast<int>(count);
      View from = View(output).Skip(axis, source);
      from.strides[axis] *= -1;
      return Copy(shape, from, View(output).Skip(axis, target));
    };
    const int64_t before = pads[2 * axis];
    const int64_t end = before + node.input(0).shape[axis];
    QCAST_RETURN_IF_ERROR(mirror(2 * before - 1 + edge, 0, before));
    QCAST_RETURN_IF_ERROR(mirror(end - 1 - edge, end, pads[2 * axis + 1]));
  }
  return absl::OkStatus();
}

absl::Status Tile(const Node& node) {
  const Shape& shape = node.input(0).shape;
  Shape tiled;
  Strides from;
  Strides to;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t step = NumElements(node.output().shape, axis + 1);
    tiled.insert(tiled.end(),
                 {node.output().shape[axis] / shape[axis], shape[axis]});
    from.insert(from.end(), {0, NumElements(shape, axis + 1)});
    to.insert(to.end(), {step * shape[axis], step});
  }
  return Copy(tiled, View(node.input(0), from), View(node.output(), to));
}

absl::Status Reverse(const Node& node) {
  const Operand& input = node.input(0);
  QCAST_ASSIGN_OR_RETURN(const auto reversed, AxisFlags(input, node.input(1)));
  View from(input);
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (reversed[axis]) {
      from.Skip(axis, input.shape[axis] - 1).strides[axis] *= -1;
    }
  }
  return CopyToOutput(node, input.shape, from);
}

// Each position within a block has its own part of the batch.
template <bool kToBatch>
absl::Status MoveBlocks(const Node& node) {
  const Operand& space = kToBatch ? node.input(0) : node.output();
  const Operand& batch = kToBatch ? node.output() : node.input(0);
  const std::vector<int64_t> blocks = node.input(1).Ints();
  const std::vector<int64_t> margins = node.input(2).Ints();
  if (kToBatch) FillWithZero(batch);
  for (int64_t part = 0; part < batch.shape[0] / space.shape[0]; ++part) {
    Shape shape = space.shape;
    View in_space(space);
    View in_batch = View(batch).Skip(0, part * space.shape[0]);
    int64_t rest = part;
    for (size_t axis = blocks.size(); axis > 0; --axis) {
      const int64_t block = blocks[axis - 1];
      const int64_t shift = rest % block - margins[2 * (axis - 1)];
      rest /= block;
      // Index i in the batch is i * block + shift in space.
      const int64_t first = (block - 1 - shift) / block;
      const int64_t end = (space.shape[axis] - shift + block - 1) / block;
      shape[axis] = static_cast<int>(end - first);
      in_batch.Skip(axis, first);
      in_space.Skip(axis, first * block + shift).strides[axis] *= block;
    }
    QCAST_RETURN_IF_ERROR(kToBatch ? Copy(shape, in_space, in_batch)
                                   : Copy(shape, in_batch, in_space));
  }
  return absl::OkStatus();
}

template <int kInput>
absl::Status BroadcastInput(const Node& node) {
  return Broadcast(node.input(kInput), node.output());
}

}  // namespace

std::vector<Entry> MovementKernels() {
  using enum OpCode;
  return {{RESHAPE, Reshape},
          {SQUEEZE, Reshape},
          {BITCAST, Reshape},
          {EXPAND_DIMS, Reshape},
          {TRANSPOSE, Transpose},
          {SPACE_TO_DEPTH, SpaceToDepth},
          {DEPTH_TO_SPACE, DepthToSpace},
          {SLICE, TakeSlice<PlainSlice>},
          {STRIDED_SLICE, TakeSlice<StridedSlice>},
          {DYNAMIC_UPDATE_SLICE, UpdateSlice},
          {CONCATENATION, Join},
          {PACK, Join},
          {UNPACK, Unpack},
          {SPLIT, Split<1, 0>},
          {SPLIT_V, Split<0, 2>},
          {PAD, Pad},
          {PADV2, Pad},
          {MIRROR_PAD, MirrorPad},
          {TILE, Tile},
          {REVERSE_V2, Reverse},
          {BROADCAST_TO, BroadcastInput<0>},
          {FILL, BroadcastInput<1>},
          {SPACE_TO_BATCH_ND, MoveBlocks<true>},
          {BATCH_TO_SPACE_ND, MoveBlocks<false>}};
}

}  // namespace qcast::reference
