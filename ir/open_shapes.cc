#include "ir/open_shapes.h"

#include <algorithm>
#include <limits>

#include "ir/edit.h"
#include "ir/runnable.h"

namespace qcast {
namespace {

// The products of the fixed sizes before, between and after the open ones.
std::vector<int64_t> FixedRuns(const Shape& shape) {
  std::vector<int64_t> runs = {1};
  for (const int size : shape) {
    if (size == kOpen) {
      runs.push_back(1);
    } else {
      runs.back() *= size;
    }
  }
  return runs;
}

absl::StatusOr<std::vector<Shape>> ShapesAt(const Subgraph& graph,
                                            const Operator& op, int size) {
  const Subgraph alone = WithOpenSizesAt(graph, op, size);
  for (const Tensor& tensor : alone.tensors) {
    if (!CheckedShape({tensor.shape.begin(), tensor.shape.end()}).ok()) {
      return Unsupported("it has too many open sizes");
    }
  }
  return OutputShapes(alone, alone.operators[0]);
}

}  // namespace

void SetOpenShape(Tensor& tensor, const Shape& shape) {
  tensor.shape = shape;
  std::ranges::replace(tensor.shape, kOpen, 1);
  tensor.shape_signature = tensor.shape == shape ? Shape() : shape;
  tensor.has_rank = true;
}

bool AreCompatible(const Shape& a, const Shape& b) {
  return std::ranges::equal(
      a, b, [](int x, int y) { return x == y || x == kOpen || y == kOpen; });
}

int OpenProduct(const Shape& shape) {
  int64_t product = 1;
  for (const int size : shape) {
    if (size == kOpen) return kOpen;
    product =
        std::min<int64_t>(product * size, std::numeric_limits<int>::max());
  }
  return static_cast<int>(product);
}

bool KeepsOpenAxes(const Shape& from, const Shape& to) {
  return FixedRuns(from) == FixedRuns(to);
}

Subgraph WithOpenSizesAt(const Subgraph& graph, const Operator& op, int size) {
  Subgraph alone;
  alone.operators.push_back(op);
  for (auto* ids : {&alone.operators[0].inputs, &alone.operators[0].outputs}) {
    for (TensorId& id : *ids) {
      if (id == kNoTensor) continue;
      Tensor tensor = graph.tensors[id];
      if (!tensor.is_constant()) tensor.shape = tensor.open_shape();
      std::ranges::replace(tensor.shape, kOpen, size);
      id = AddTensor(alone, std::move(tensor));
    }
  }
  return alone;
}

absl::StatusOr<std::vector<Shape>> OpenOutputShapes(const Subgraph& graph,
                                                    const Operator& op) {
  // Above the sizes of filters and their strides.
  constexpr int kSize = 48;
  if (std::ranges::all_of(op.inputs, [&](TensorId id) {
        return id == kNoTensor || IsStatic(graph.tensors[id]);
      })) {
    return OutputShapes(graph, op);
  }
  QCAST_ASSIGN_OR_RETURN(std::vector<Shape> shapes, ShapesAt(graph, op, kSize));
  QCAST_ASSIGN_OR_RETURN(const std::vector<Shape> others,
                         ShapesAt(graph, op, 2 * kSize));
  for (size_t i = 0; i < shapes.size(); ++i) {
    QCAST_REQUIRE(shapes[i].size() == others[i].size(), "its rank is open");
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      if (shapes[i][axis] != others[i][axis]) shapes[i][axis] = kOpen;
    }
  }
  return shapes;
}

}  // namespace qcast
