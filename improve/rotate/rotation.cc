#include "improve/rotate/rotation.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/os/large.h"
#include "ir/edit.h"
#include "rewrite/chunks.h"

namespace qcast {

Rotation::Rotation(int width, int limit) {
  int size = 1;
  while (2 * size <= limit && width % (2 * size) == 0) size *= 2;
  // Without random signs, what all channels have in common would land in one.
  std::mt19937 random(1);
  for (int i = 0; i < size; ++i)
    signs_.push_back((random() % 2 == 0 ? 1.0F : -1.0F) /
                     std::sqrt(static_cast<float>(size)));
}

void Rotation::Apply(std::span<float> rows) const {
  const size_t size = signs_.size();
  for (size_t start = 0; start < rows.size(); start += size) {
    float* values = &rows[start];
    for (size_t i = 0; i < size; ++i) values[i] *= signs_[i];
    for (size_t half = 1; half < size; half *= 2) {
      for (size_t first = 0; first < size; first += 2 * half) {
        for (size_t i = first; i < first + half; ++i) {
          const float other = values[i + half];
          values[i + half] = values[i] - other;
          values[i] += other;
        }
      }
    }
  }
}

Tensor Rotation::ForInput(const Tensor& matrix, std::span<const float> gains,
                          int threads) const {
  return ChangeInChunks(matrix, threads,
                        [&](const Chunk&, std::span<float> values) {
                          if (!gains.empty())
                            ScaleChannels(values, gains, values.data());
                          Apply(values);
                        });
}

Tensor Rotation::ForOutput(const Tensor& matrix) const {
  const int64_t columns = NumElements(matrix.shape, 1);
  const std::span<const float> given = matrix.values<float>();
  const LargeBlock turned(matrix.num_bytes());
  std::vector<float> part(block() * columns);  // Some rows, transposed.
  for (size_t start = 0; start < given.size(); start += part.size()) {
    const auto for_each = [&](const auto& visit) {
      for (int64_t row = 0; row < block(); ++row) {
        for (int64_t k = 0; k < columns; ++k)
          visit(start + row * columns + k, part[k * block() + row]);
      }
    };
    for_each([&](size_t i, float& value) { value = given[i]; });
    Apply(part);
    for_each([&](size_t i, float value) { turned.data<float>()[i] = value; });
  }
  Tensor result = matrix;
  result.data = turned.buffer();
  Evict(matrix.data.view());
  Evict(result.data.view());
  return result;
}

std::vector<Operator> Rotation::Operators(int subgraph, TensorId from,
                                          TensorId to, bool inverts,
                                          Candidate& candidate) const {
  const int size = block();
  std::vector<float> identity(static_cast<size_t>(size) * size);
  for (int64_t i = 0; i < size; ++i) identity[i * size + i] = 1;
  Subgraph& graph = candidate.model.subgraphs[subgraph];
  const Tensor like = graph.tensors[to];
  Tensor weights = MakeConstant(like.name + "/hadamard", ElementType::FLOAT32,
                                {size, size}, std::move(identity));
  weights = inverts ? ForInput(weights, {}, 1) : ForOutput(weights);
  Tensor blocks = {
      .name = like.name + "/blocks",
      .shape = {static_cast<int>(like.num_elements() / size), size}};
  if (!IsStatic(like)) blocks.shape_signature = {-1, size};
  const TensorId before = AddTensor(graph, blocks);
  const TensorId after = AddTensor(graph, ActivationLike(blocks, "/rotated"));
  candidate.options.overrides[{subgraph, after}] = {
      candidate.options.mode == Mode::kStatic ? Level::kInt8Weights
                                              : Level::kFloat,
      "it is a small rotation"};
  std::vector<Operator> operators = {
      {OpCode::RESHAPE,
       {from,
        AddInt32Constant(graph, blocks.name + "/shape", blocks.open_shape())},
       {before}},
      {OpCode::FULLY_CONNECTED,
       {before, AddTensor(graph, std::move(weights)), kNoTensor},
       {after}},
      {OpCode::RESHAPE,
       {after,
        AddInt32Constant(graph, like.name + "/shape", like.open_shape())},
       {to}}};
  candidate.ranges[subgraph].resize(graph.tensors.size());
  return operators;
}

bool CanRotate(const Tensor& tensor) {
  return tensor.rank() > 0 && std::ranges::count(tensor.open_shape(), -1) <= 1;
}

}  // namespace qcast
