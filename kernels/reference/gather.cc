// Operators that pick data by the values of another tensor.

#include <algorithm>

#include "kernels/reference/kernels.h"
#include "kernels/strided_loop.h"

namespace qcast::reference {
namespace {

absl::Status CheckIndex(int64_t index, int size) {
  QCAST_REQUIRE(index >= 0 && index < size, "the index ", index,
                " is outside 0 to ", size - 1);
  return absl::OkStatus();
}

absl::Status GatherAlong(const Operand& table, const Operand& picks, int axis,
                         int batch_axes, const Operand& output) {
  const std::vector<int64_t> indices = picks.Ints();
  const int64_t bytes =
      NumElements(table.shape, axis + 1) * ByteWidth(table.type);
  const int64_t per_batch = NumElements(picks.shape, batch_axes);
  const int64_t lines_per_batch = NumElements(table.shape, batch_axes, axis);
  char* result = output.as<char>();
  for (int64_t line = 0; line < NumElements(table.shape, 0, axis); ++line) {
    for (int64_t i = 0; i < per_batch; ++i) {
      const int64_t index = indices[line / lines_per_batch * per_batch + i];
      QCAST_RETURN_IF_ERROR(CheckIndex(index, table.shape[axis]));
      result = std::copy_n(
          table.as<char>() + (line * table.shape[axis] + index) * bytes, bytes,
          result);
    }
  }
  return absl::OkStatus();
}

absl::Status Gather(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const int axis, CheckedAxis(node.attributes().axis,
                                                     node.input(0).rank()));
  const int batch = node.attributes().batch_dims;
  return GatherAlong(node.input(0), node.input(1), axis,
                     batch < 0 ? batch + node.input(1).rank() : batch,
                     node.output());
}

absl::Status Lookup(const Node& node) {
  return GatherAlong(node.input(1), node.input(0), 0, 0, node.output());
}

absl::Status GatherNd(const Node& node) {
  const Operand& table = node.input(0);
  const std::vector<int64_t> indices = node.input(1).Ints();
  const int axes = node.input(1).shape.back();
  const int64_t bytes = NumElements(table.shape, axes) * ByteWidth(table.type);
  for (int64_t i = 0; i < node.output().num_bytes() / bytes; ++i) {
    int64_t part = 0;
    for (int axis = 0; axis < axes; ++axis) {
      QCAST_RETURN_IF_ERROR(
          CheckIndex(indices[i * axes + axis], table.shape[axis]));
      part = part * table.shape[axis] + indices[i * axes + axis];
    }
    std::copy_n(table.as<char>() + part * bytes, bytes,
                node.output().as<char>() + i * bytes);
  }
  return absl::OkStatus();
}

absl::Status Select(const Node& node) {
  const Operand& output = node.output();
  const Shape& shape = output.shape;
  std::array<Strides, 4> strides;
  strides.fill(StridesOf(shape));
  if (node.op->code == OpCode::SELECT) {
    // The older SELECT broadcasts only its condition, and from the front.
    Shape condition = node.input(0).size() == 1 ? Shape() : node.input(0).shape;
    condition.resize(shape.size(), 1);
    strides[0] = BroadcastStrides(condition, shape);
  } else {
    for (int i = 0; i < 3; ++i) {
      strides[i] = BroadcastStrides(node.input(i).shape, shape);
    }
  }
  const std::vector<int64_t> truths = node.input(0).Ints();
  const int64_t width = ByteWidth(output.type);
  StridedLoop<4>(shape, strides).ForEach([&](const auto& at) {
    const int side = truths[at[0]] != 0 ? 1 : 2;
    std::copy_n(node.input(side).as<char>() + at[side] * width, width,
                output.as<char>() + at[3] * width);
  });
  return absl::OkStatus();
}

absl::Status OneHot(const Node& node) {
  const Operand& output = node.output();
  QCAST_ASSIGN_OR_RETURN(const int axis,
                         CheckedAxis(node.attributes().axis, output.rank()));
  const std::vector<int64_t> indices = node.input(0).Ints();
  const int64_t inner = NumElements(output.shape, axis + 1);
  const int64_t depth = output.shape[axis];
  const int64_t width = ByteWidth(output.type);
  for (int64_t i = 0; i < output.size(); ++i) {
    const bool is_on =
        indices[i / inner / depth * inner + i % inner] == i / inner % depth;
    std::copy_n(node.input(is_on ? 2 : 3).as<char>(), width,
                output.as<char>() + i * width);
  }
  return absl::OkStatus();
}

absl::Status Positions(const Node& node) {
  const Operand& input = node.input(0);
  std::vector<int64_t> positions;
  VisitElementType(input.type, [&]<typename T>(T) {
    for (int64_t i = 0; i < input.size(); ++i) {
      for (int axis = 0; axis < input.rank() && input.as<T>()[i] != 0; ++axis) {
        positions.push_back(i / NumElements(input.shape, axis + 1) %
                            input.shape[axis]);
      }
    }
  });
  StoreInts(positions, node.output());
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> GatherKernels() {
  using enum OpCode;
  return {{GATHER, Gather},  {EMBEDDING_LOOKUP, Lookup}, {GATHER_ND, GatherNd},
          {SELECT, Select},  {SELECT_V2, Select},        {ONE_HOT, OneHot},
          {WHERE, Positions}};
}

}  // namespace qcast::reference
