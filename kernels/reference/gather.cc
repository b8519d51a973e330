// Operators that pick data by the values of another tensor.

#include <algorithm>
#include <cmath>

#include "ir/distinct.h"
#include "kernels/reference/kernels.h"
#include "kernels/reference/places.h"
#include "kernels/strided_loop.h"

namespace qcast::reference {
namespace {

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
    QCAST_ASSIGN_OR_RETURN(
        const int64_t part,
        FlatIndex(std::span(indices).subspan(i * axes, axes), table.shape));
    std::copy_n(table.as<char>() + part * bytes, bytes,
                node.output().as<char>() + i * bytes);
  }
  return absl::OkStatus();
}

// A weighted sum of the table's rows for each place that the indices name.
absl::Status SparseLookup(const Node& node) {
  const std::vector<int64_t> ids = node.input(0).Ints();
  const std::vector<int64_t> indices = node.input(1).Ints();
  const Operand& table = node.input(4);
  const Operand& output = node.output();
  const int axes = node.input(1).shape[1] - 1;
  const int64_t width = NumElements(table.shape, 1);
  const Combiner combiner = node.attributes().combiner;
  std::ranges::fill(output.floats(), 0);
  std::map<int64_t, float> totals;  // Of the weights, or of their squares.
  for (size_t i = 0; i < ids.size(); ++i) {
    QCAST_RETURN_IF_ERROR(CheckIndex(ids[i], table.shape[0]));
    QCAST_ASSIGN_OR_RETURN(
        const int64_t row,
        FlatIndex(std::span(indices).subspan(i * (axes + 1), axes),
                  output.shape));
    const float weight = node.input(3).as<float>()[i];
    totals[row] += combiner == Combiner::SQRTN ? weight * weight : weight;
    for (int64_t c = 0; c < width; ++c) {
      output.as<float>()[row * width + c] +=
          weight * table.as<float>()[ids[i] * width + c];
    }
  }
  if (combiner == Combiner::SUM) return absl::OkStatus();
  for (const auto& [row, total] : totals) {
    for (float& sum : output.floats().subspan(row * width, width)) {
      sum /= combiner == Combiner::SQRTN ? std::sqrt(total) : total;
    }
  }
  return absl::OkStatus();
}

// The keys are sorted. One that is missing gives zeros.
absl::Status KeyedLookup(const Node& node) {
  const std::vector<int64_t> keys = node.input(1).Ints();
  const Operand& table = node.input(2);
  const int64_t bytes = NumElements(table.shape, 1) * ByteWidth(table.type);
  char* result = node.output().as<char>();
  std::vector<int64_t> hits;
  for (const int64_t key : node.input(0).Ints()) {
    const int64_t row = std::ranges::lower_bound(keys, key) - keys.begin();
    hits.push_back(row < std::ssize(keys) && keys[row] == key ? 1 : 0);
    result = hits.back() != 0
                 ? std::copy_n(table.as<char>() + row * bytes, bytes, result)
                 : std::fill_n(result, bytes, 0);
  }
  StoreInts(hits, node.output(1));
  return absl::OkStatus();
}

absl::Status Unique(const Node& node) {
  const Operand& input = node.input(0);
  const int64_t width = ByteWidth(input.type);
  const Distinct distinct = FindDistinct(input);
  char* result = node.output().as<char>();
  for (const int64_t first : distinct.firsts) {
    result = std::copy_n(input.as<char>() + first * width, width, result);
  }
  StoreInts(distinct.numbers, node.output(1));
  return absl::OkStatus();
}

absl::Status Bucketize(const Node& node) {
  const Operand& input = node.input(0);
  const std::vector<float>& bounds = node.attributes().boundaries;
  std::vector<int64_t> buckets;
  VisitElementType(input.type, [&]<typename T>(T) {
    for (const T value : std::span(input.as<T>(), input.size())) {
      buckets.push_back(std::upper_bound(bounds.begin(), bounds.end(), value) -
                        bounds.begin());
    }
  });
  StoreInts(buckets, node.output());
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
  return {{GATHER, Gather},
          {EMBEDDING_LOOKUP, Lookup},
          {GATHER_ND, GatherNd},
          {SELECT, Select},
          {SELECT_V2, Select},
          {ONE_HOT, OneHot},
          {WHERE, Positions},
          {EMBEDDING_LOOKUP_SPARSE, SparseLookup},
          {HASHTABLE_LOOKUP, KeyedLookup},
          {UNIQUE, Unique},
          {BUCKETIZE, Bucketize}};
}

}  // namespace qcast::reference
