#include <map>

#include "base/os/large.h"
#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// The matrix with a row for each output channel.
Tensor AsWeights(const Tensor& matrix, bool is_transposed) {
  const int height = matrix.shape[matrix.rank() - 2];
  const int width = matrix.shape.back();
  Tensor weights = {
      .name = matrix.name, .shape = {height, width}, .data = matrix.data};
  if (matrix.grid && !matrix.grid->axis()) weights.grid = matrix.grid;
  if (matrix.grid &&
      matrix.grid->axis() == matrix.rank() - (is_transposed ? 2 : 1)) {
    weights.grid =
        *UniformType::PerAxis(matrix.grid->storage(), 0, matrix.grid->scales(),
                              matrix.grid->zero_points());
  }
  if (is_transposed) return weights;
  const std::span<const float> stored = matrix.values<float>();
  const LargeBlock block(stored.size_bytes());
  auto* values = block.data<float>();
  // In bands of rows, which stay in cache.
  constexpr int64_t kBand = 16;
  for (int64_t top = 0; top < height; top += kBand) {
    for (int64_t x = 0; x < width; ++x) {
      for (int64_t y = top; y < std::min<int64_t>(top + kBand, height); ++y) {
        values[x * height + y] = stored[y * width + x];
      }
    }
  }
  weights.shape = {width, height};
  weights.data = block.buffer();
  Evict(matrix.data.view());
  Evict(weights.data.view());
  return weights;
}

}  // namespace

void MatmulToFullyConnected(Subgraph& graph) {
  std::map<std::pair<TensorId, bool>, TensorId> made;
  for (Operator& op : graph.operators) {
    if (op.code != OpCode::BATCH_MATMUL || !IsPlainFloat(graph, op) ||
        op.attributes.adj_x || !IsFloatConstant(graph, op.inputs[1])) {
      continue;
    }
    const Tensor& matrix = graph.tensors[op.inputs[1]];
    if (matrix.rank() < 2 ||
        matrix.rank() > graph.tensors[op.inputs[0]].rank() ||
        NumElements(matrix.shape, 0, matrix.rank() - 2) != 1) {
      continue;
    }
    const std::pair key(op.inputs[1], op.attributes.adj_y);
    if (!made.contains(key)) {
      made[key] = AddTensor(graph, AsWeights(matrix, key.second));
    }
    ReplaceOperator(graph, op,
                    {.code = OpCode::FULLY_CONNECTED,
                     .inputs = {op.inputs[0], made[key], kNoTensor},
                     .outputs = op.outputs,
                     .attributes = {.keep_num_dims = true}});
  }
}

}  // namespace qcast
