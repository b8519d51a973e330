// Operators that put data where other tensors say.

#include <limits>

#include "kernels/reference/kernels.h"
#include "kernels/reference/places.h"

namespace qcast::reference {
namespace {

// With what the reducer leaves unchanged. For codes, that is the code 0.
void Clear(Reducer reducer, const Operand& output) {
  VisitElementType(output.type, [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    std::fill_n(output.as<T>(), output.size(),
                reducer == Reducer::MINIMUM ? Limits::max()
                : reducer == Reducer::MAXIMUM
                    ? Limits::lowest()
                    : static_cast<T>(reducer == Reducer::MUL));
  });
}

// The rows of the output that the first input's `count` index vectors name.
absl::StatusOr<std::vector<int64_t>> IndexedRows(const Node& node,
                                                 int64_t count) {
  const std::vector<int64_t> indices = node.input(0).Ints();
  std::vector<int64_t> rows(count);
  for (int64_t i = 0; i < count; ++i) {
    const size_t axes = indices.size() / count;
    QCAST_ASSIGN_OR_RETURN(rows[i],
                           FlatIndex(std::span(indices).subspan(i * axes, axes),
                                     node.output().shape));
  }
  return rows;
}

absl::Status ScatterNd(const Node& node) {
  const Operand& indices = node.input(0);
  QCAST_ASSIGN_OR_RETURN(
      const std::vector<int64_t> rows,
      IndexedRows(node, NumElements(indices.shape, 0, indices.rank() - 1)));
  Clear(Reducer::ADD, node.output());
  ScatterRows(node.input(1), rows, Reducer::ADD, node.output());
  return absl::OkStatus();
}

absl::Status SparseToDense(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(
      const std::vector<int64_t> places,
      IndexedRows(node, NumElements(node.input(0).shape, 0, 1)));
  const Operand& values = node.input(2);
  Fill(node.input(3), node.output());
  if (values.rank() > 0) {
    ScatterRows(values, places, Reducer::REPLACE, node.output());
    return absl::OkStatus();
  }
  for (const int64_t place : places) {
    ScatterRows(values, {place}, Reducer::REPLACE, node.output());
  }
  return absl::OkStatus();
}

template <Reducer kReducer>
absl::Status Segments(const Node& node) {
  std::vector<int64_t> ids = node.input(1).Ints();
  for (int64_t& id : ids) {
    if (id >= 0) QCAST_RETURN_IF_ERROR(CheckIndex(id, node.output().shape[0]));
    id = std::max(id, kNowhere);
  }
  Clear(kReducer, node.output());
  ScatterRows(node.input(0), ids, kReducer, node.output());
  return absl::OkStatus();
}

// The diagonals are the last input. The rest is the one before, or zero.
absl::Status SetDiagonals(const Node& node) {
  const Operand& output = node.output();
  const Operand& diagonals = *node.inputs.back();
  if (node.has_input(1)) {
    std::copy_n(node.input(0).as<char>(), output.num_bytes(),
                output.as<char>());
  } else {
    Clear(Reducer::ADD, output);
  }
  const int64_t rows = output.shape[output.rank() - 2];
  const int64_t columns = output.shape.back();
  const int64_t length = std::min(rows, columns);
  std::vector<int64_t> places;
  for (int64_t i = 0; i < diagonals.size(); ++i) {
    places.push_back(i / length * rows * columns + i % length * (columns + 1));
  }
  ScatterRows(diagonals, places, Reducer::REPLACE, output);
  return absl::OkStatus();
}

absl::Status ReverseSequence(const Node& node) {
  const Operand& input = node.input(0);
  const int batch = node.attributes().batch_dim;
  const int steps = node.attributes().seq_dim;
  const std::vector<int64_t> lengths = node.input(1).Ints();
  for (const int64_t length : lengths) {
    QCAST_REQUIRE(length >= 0 && length <= input.shape[steps], "a sequence of ",
                  input.shape[steps], " steps cannot have the length ", length);
  }
  const Strides strides = StridesOf(input.shape);
  std::vector<int64_t> places;
  for (int64_t i = 0; i < input.size(); ++i) {
    const int64_t length = lengths[i / strides[batch] % input.shape[batch]];
    const int64_t step = i / strides[steps] % input.shape[steps];
    places.push_back(
        step < length ? i + (length - 1 - 2 * step) * strides[steps] : i);
  }
  ScatterRows(input, places, Reducer::REPLACE, node.output());
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> ScatterKernels() {
  using enum OpCode;
  return {{SCATTER_ND, ScatterNd},
          {SPARSE_TO_DENSE, SparseToDense},
          {SEGMENT_SUM, Segments<Reducer::ADD>},
          {UNSORTED_SEGMENT_SUM, Segments<Reducer::ADD>},
          {UNSORTED_SEGMENT_PROD, Segments<Reducer::MUL>},
          {UNSORTED_SEGMENT_MAX, Segments<Reducer::MAXIMUM>},
          {UNSORTED_SEGMENT_MIN, Segments<Reducer::MINIMUM>},
          {MATRIX_DIAG, SetDiagonals},
          {MATRIX_SET_DIAG, SetDiagonals},
          {REVERSE_SEQUENCE, ReverseSequence}};
}

}  // namespace qcast::reference
