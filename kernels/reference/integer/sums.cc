#include "kernels/reference/integer/sums.h"

#include <utility>

#include "ir/op_description.h"
#include "kernels/loops.h"
#include "kernels/reference/integer/codes.h"

namespace qcast::integer {
namespace {

using Shorts = std::vector<int16_t>;

template <typename Sum>
int64_t DotAs(const int16_t* a, const int16_t* b, int64_t count) {
  Sum sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) sum += static_cast<Sum>(a[i] * b[i]);
  return sum;
}

const Operand* InputAs(const Node& node, Role role) {
  const int index = FindDescription(node.op->code)->IndexOf(role);
  return node.has_input(index) ? node.inputs[index] : nullptr;
}

// The matrices of `height` rows along the depth that `strides` pick out.
template <typename T>
std::vector<T> Matrices(const std::vector<T>& values,
                        const MatrixProduct& product, int height,
                        const Strides& strides) {
  Shape shape = product.batch;
  shape.insert(shape.end(), {height, product.depth});
  std::vector<T> matrices(NumElements(shape));
  StridedLoop<2>(shape, {StridesOf(shape), strides})
      .ForEach([&](const auto& at) { matrices[at[0]] = values[at[1]]; });
  return matrices;
}

// Fills `sums` for one kind of layer at a time.
struct Summation {
  // TRANSPOSE_CONV has the same taps, and walks them the other way.
  void Convolve(const Window& window, bool is_transposed) {
    const int64_t depth = layer.weights.shape[3];
    const int64_t filter_size = NumElements(layer.weights.shape, 1);
    const int64_t inputs = layer.data.shape[3];
    const int64_t group_size =
        is_transposed ? layer.channels : layer.channels / (inputs / depth);
    const auto add_tap = [&](int64_t to, int64_t from, int64_t tap) {
      if (is_transposed) std::swap(to, from);
      const int16_t* pixel = steps.data() + from * inputs;
      for (int64_t c = 0; c < layer.channels; pixel += depth) {
        for (const int64_t end = c + group_size; c < end; ++c) {
          sums[to * layer.channels + c] +=
              dot(pixel, weights.data() + c * filter_size + tap * depth, depth);
        }
      }
    };
    ForEachTap(layer.data.shape[0], window, add_tap);
  }

  void ConvolveDepthwise(const Window& window) {
    const int64_t inputs = layer.data.shape[3];
    const int64_t copies = layer.channels / inputs;
    const auto add_tap = [&](int64_t to, int64_t from, int64_t tap) {
      const int16_t* pixel = &steps[from * inputs];
      for (int64_t copy = 0; copy < copies; ++copy) {
        const int16_t* filter = &weights[tap * layer.channels + copy];
        int64_t* sum = &sums[to * layer.channels + copy];
        for (int64_t c = 0; c < inputs; ++c) {
          sum[c * copies] += int64_t{pixel[c]} * filter[c * copies];
        }
      }
    };
    ForEachTap(layer.data.shape[0], window, add_tap);
  }

  // Each matrix of the weights serves `height` rows.
  void Multiply(int64_t height, int64_t depth) {
    for (int64_t row = 0; row < std::ssize(sums) / layer.channels; ++row) {
      const int16_t* matrix =
          weights.data() + row / height * layer.channels * depth;
      for (int64_t c = 0; c < layer.channels; ++c) {
        sums[row * layer.channels + c] =
            dot(steps.data() + row * depth, matrix + c * depth, depth);
      }
    }
  }

  void MultiplyBatches(MatrixProduct product) {
    const size_t row_axis = product.batch.size();
    std::swap(product.right[row_axis], product.right[row_axis + 1]);
    weights = Matrices(weights, product, product.columns, product.right);
    Multiply(product.rows, product.depth);
  }

  const IntegerLayer& layer;
  const Shorts& steps;
  Shorts weights;
  int64_t (*dot)(const int16_t*, const int16_t*, int64_t);
  std::vector<int64_t> sums;
};

}  // namespace

int32_t Dot(const int16_t* a, const int16_t* b, int64_t count) {
  return static_cast<int32_t>(DotAs<uint32_t>(a, b, count));
}

IntegerLayer::IntegerLayer(const Node& node)
    : node(node),
      data(*InputAs(node, Role::kData)),
      weights(*InputAs(node, Role::kWeights)),
      bias(InputAs(node, Role::kBias)),
      channels(node.output().shape.back()),
      is_matrix_product(node.op->code == OpCode::FULLY_CONNECTED ||
                        node.op->code == OpCode::BATCH_MATMUL) {}

bool IntegerLayer::HasIntegerWeights() const {
  const UniformType* type = weights.quantization;
  const int axis = WeightAxis(*node.op, weights.rank());
  return type != nullptr && type->axis().value_or(axis) == axis &&
         (type->storage().bits() <= 8 ||
          (IsInt16(weights) && ZeroPoint(weights) == 0));
}

bool IntegerLayer::HonoursZeroPoint() const {
  return !weights.quantization->axis() &&
         (is_matrix_product || weights.type == ElementType::UINT8);
}

Shorts IntegerLayer::WeightSteps() const {
  return Codes<int16_t>(weights, HonoursZeroPoint() ? ZeroPoint(weights) : 0);
}

template <typename T>
std::vector<T> IntegerLayer::InRows(std::vector<T> values) const {
  if (node.op->code != OpCode::BATCH_MATMUL) return values;
  const MatrixProduct product = *BatchProduct(node);
  return Matrices(values, product, product.rows, product.left);
}

template Shorts IntegerLayer::InRows(Shorts) const;
template std::vector<float> IntegerLayer::InRows(std::vector<float>) const;

std::vector<int64_t> IntegerLayer::Sums(const Shorts& steps,
                                        bool is_wide) const {
  Summation summation = {*this, steps, WeightSteps(),
                         is_wide ? DotAs<int64_t> : DotAs<uint32_t>,
                         std::vector<int64_t>(node.output().size())};
  switch (node.op->code) {
    case OpCode::CONV_2D:
      summation.Convolve(*ConvolutionWindow(node), /*is_transposed=*/false);
      break;
    case OpCode::TRANSPOSE_CONV:
      summation.Convolve(*TransposedWindow(node), /*is_transposed=*/true);
      break;
    case OpCode::DEPTHWISE_CONV_2D:
      summation.ConvolveDepthwise(*ConvolutionWindow(node));
      break;
    case OpCode::FULLY_CONNECTED:
      summation.Multiply(node.output().size() / channels, weights.shape[1]);
      break;
    default:
      summation.MultiplyBatches(*BatchProduct(node));
  }
  return std::move(summation.sums);
}

}  // namespace qcast::integer
