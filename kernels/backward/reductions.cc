#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "base/status.h"
#include "ir/geometry.h"
#include "kernels/backward/rules.h"
#include "kernels/cpu/gemm.h"
#include "kernels/loops.h"

namespace qcast {
namespace {

absl::StatusOr<Array> SumOrMean(const Node& node, int /*input*/,
                                const Array& gradient) {
  const float share = node.op->code == OpCode::SUM
                          ? 1
                          : static_cast<float>(node.output().size()) /
                                static_cast<float>(node.input(0).size());
  const StridedLoop<2> loop = ReductionLoop(node);
  Array result = Array::Zeros(node.input(0).shape);
  loop.ForEachRun([&](const auto& at) {
    const float* given = gradient.as<float>() + at[0];
    float* results = result.as<float>() + at[1];
    if (loop.step(0) == 1) {
      cpu::AddScaled(given, share, loop.length(), results);
    } else {
      std::fill_n(results, loop.length(), share * *given);
    }
  });
  return result;
}

// Of equal extremes the first takes all.
absl::StatusOr<Array> Extreme(const Node& node, int /*input*/,
                              const Array& gradient) {
  std::vector<float> left(gradient.floats().begin(), gradient.floats().end());
  Array result = Array::Zeros(node.input(0).shape);
  ReductionLoop(node).ForEach([&](const auto& at) {
    if (node.input(0).as<float>()[at[1]] == node.output().as<float>()[at[0]]) {
      result.as<float>()[at[1]] = std::exchange(left[at[0]], 0);
    }
  });
  return result;
}

absl::StatusOr<Array> MaxPool(const Node& node, int /*input*/,
                              const Array& gradient) {
  QCAST_ASSIGN_OR_RETURN(const Window window, PoolWindow(node));
  const int64_t channels = node.input(0).shape[3];
  std::vector<float> all_left(gradient.floats().begin(),
                              gradient.floats().end());
  Array result = Array::Zeros(node.input(0).shape);
  ForEachTap(node.input(0).shape[0], window,
             [&](int64_t to, int64_t from, int /*tap*/) {
               const float* x = node.input(0).as<float>() + from * channels;
               const float* y = node.output().as<float>() + to * channels;
               float* left = &all_left[to * channels];
               float* sums = result.as<float>() + from * channels;
#pragma omp simd
               for (int64_t c = 0; c < channels; ++c) {
                 const float own = left[c];
                 const float taken = x[c] == y[c] ? own : 0;
                 sums[c] += taken;
                 left[c] = own - taken;
               }
             });
  return result;
}

absl::StatusOr<Array> AveragePool(const Node& node, int /*input*/,
                                  const Array& gradient) {
  QCAST_ASSIGN_OR_RETURN(const Window window, PoolWindow(node));
  const Shape& shape = node.input(0).shape;
  std::vector<float> counts(node.output().size() / shape[3]);
  ForEachTap(shape[0], window, [&](int64_t to, auto...) { ++counts[to]; });
  Array result = Array::Zeros(shape);
  ForEachTap(shape[0], window, [&](int64_t to, int64_t from, int /*tap*/) {
    cpu::AddScaled(gradient.as<float>() + to * shape[3], 1 / counts[to],
                   shape[3], result.as<float>() + from * shape[3]);
  });
  return result;
}

absl::StatusOr<Array> ResizeBilinear(const Node& node, int /*input*/,
                                     const Array& gradient) {
  const Shape& shape = node.input(0).shape;
  const std::vector<ResizeTap> rows = ResizeTaps(node, 1);
  const std::vector<ResizeTap> columns = ResizeTaps(node, 2);
  Array result = Array::Zeros(shape);
  const float* given = gradient.as<float>();
  ForEachPixel(node.output().shape, [&](int item, int y, int x) {
    const auto across = [&](int row, float share) {
      const auto [low, high, weight] = columns[x];
      float* sums = result.as<float>();
      cpu::AddScaled(given, share * (1 - weight), shape[3],
                     sums + PixelOffset(shape, item, row, low));
      cpu::AddScaled(given, share * weight, shape[3],
                     sums + PixelOffset(shape, item, row, high));
    };
    across(rows[y].low, 1 - rows[y].weight);
    across(rows[y].high, rows[y].weight);
    given += shape[3];
  });
  return result;
}

// SOFTMAX, LOG_SOFTMAX and L2_NORMALIZATION.
absl::StatusOr<Array> Normalization(const Node& node, int /*input*/,
                                    const Array& gradient) {
  const OpCode code = node.op->code;
  const int64_t width = node.output().shape.back();
  Array result = Array::Floats(gradient.shape);
  for (int64_t start = 0; start < node.output().size(); start += width) {
    const float* x = node.input(0).as<float>() + start;
    const float* y = node.output().as<float>() + start;
    const float* given = gradient.as<float>() + start;
    const float along = code == OpCode::LOG_SOFTMAX
                            ? std::accumulate(given, given + width, 0.0F)
                            : std::inner_product(given, given + width, y, 0.0F);
    const float length =
        code == OpCode::L2_NORMALIZATION
            ? std::max(std::inner_product(x, x + width, y, 0.0F), 1e-6F)
            : 1;
    for (int64_t i = 0; i < width; ++i) {
      result.as<float>()[start + i] =
          code == OpCode::SOFTMAX
              ? node.attributes().beta * y[i] * (given[i] - along)
          : code == OpCode::LOG_SOFTMAX ? given[i] - std::exp(y[i]) * along
                                        : (given[i] - y[i] * along) / length;
    }
  }
  return result;
}

}  // namespace

GradientRule FindReductionRule(OpCode code) {
  using enum OpCode;
  switch (code) {
    case SUM:
    case MEAN:
      return SumOrMean;
    case REDUCE_MAX:
    case REDUCE_MIN:
      return Extreme;
    case MAX_POOL_2D:
      return MaxPool;
    case AVERAGE_POOL_2D:
      return AveragePool;
    case RESIZE_BILINEAR:
      return ResizeBilinear;
    case SOFTMAX:
    case LOG_SOFTMAX:
    case L2_NORMALIZATION:
      return Normalization;
    default:
      return nullptr;
  }
}

}  // namespace qcast
