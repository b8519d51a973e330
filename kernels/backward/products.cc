#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/vectorized.h"
#include "ir/geometry.h"
#include "ir/op_description.h"
#include "kernels/backward/rules.h"
#include "kernels/cpu/gemm.h"
#include "kernels/loops.h"

namespace qcast {
namespace {

using cpu::AddProduct;
using cpu::MatrixView;

// A layer as results = patches * weights', with a row for each position.
struct Product {
  void ToPatches(float* sums) const {
    AddProduct(gradient, weights, {rows, outputs, columns}, sums);
  }
  void ToWeights(const float* patches, float* sums) const {
    AddProduct(gradient.Transposed(), {patches, columns},
               {outputs, rows, columns}, sums, weights.stride);
  }

  MatrixView gradient;
  MatrixView weights;
  int64_t rows;
  int64_t outputs;
  int64_t columns;
};

absl::StatusOr<Array> FullyConnected(const Node& node, int input,
                                     const Array& gradient) {
  const int64_t outputs = node.input(1).shape[0];
  const int64_t columns = node.input(1).shape[1];
  const Product product = {{gradient.as<float>(), outputs},
                           {node.input(1).as<float>(), columns},
                           node.output().size() / outputs,
                           outputs,
                           columns};
  Array result = Array::Zeros(node.input(input).shape);
  if (input == 0) {
    product.ToPatches(result.as<float>());
  } else {
    product.ToWeights(node.input(0).as<float>(), result.as<float>());
  }
  return result;
}

absl::StatusOr<Array> Convolution(const Node& node, int input,
                                  const Array& gradient) {
  QCAST_ASSIGN_OR_RETURN(const Window window, ConvolutionWindow(node));
  const Operand& image = node.input(0);
  const Operand& filter = node.input(1);
  const int64_t channels = image.shape[3];
  const int64_t depth = filter.shape[3];
  const int64_t groups = channels / depth;
  const int64_t outputs = filter.shape[0] / groups;
  const int64_t columns = NumElements(filter.shape, 1);
  const int64_t rows = NumElements(node.output().shape, 0, 3);
  // Then the image is its own patches.
  const bool is_pointwise = columns == depth && rows * columns == image.size();
  Array result = Array::Zeros(node.input(input).shape);
  for (int64_t group = 0; group < groups; ++group) {
    const Product product = {
        {gradient.as<float>() + group * outputs, filter.shape[0]},
        {filter.as<float>() + group * outputs * columns, columns},
        rows,
        outputs,
        columns};
    float* pixels =
        (input == 0 ? result.as<float>() : image.as<float>()) + group * depth;
    const Array copy =
        is_pointwise
            ? Array()
            : Array::Zeros({static_cast<int>(rows), static_cast<int>(columns)});
    float* patches = is_pointwise ? pixels : copy.as<float>();
    if (input == 0) product.ToPatches(patches);
    if (!is_pointwise) {
      ForEachTap(image.shape[0], window,
                 [&](int64_t to, int64_t from, int tap) {
                   float* part = patches + to * columns + tap * depth;
                   float* pixel = pixels + from * channels;
                   cpu::AddScaled(input == 0 ? part : pixel, 1, depth,
                                  input == 0 ? pixel : part);
                 });
    }
    if (input == 1)
      product.ToWeights(patches,
                        result.as<float>() + group * outputs * columns);
  }
  return result;
}

QCAST_VECTORIZED void AddElementwise(const float* a, const float* b,
                                     int64_t count, float* sums) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

absl::StatusOr<Array> DepthwiseConvolution(const Node& node, int input,
                                           const Array& gradient) {
  QCAST_ASSIGN_OR_RETURN(const Window window, ConvolutionWindow(node));
  const int64_t channels = node.input(0).shape[3];
  const int64_t outputs = node.input(1).shape[3];
  const int64_t multiplier = outputs / channels;
  Array result = Array::Zeros(node.input(input).shape);
  float* all_sums = result.as<float>();
  const float* all_factors = node.input(1 - input).as<float>();
  const float* all_given = gradient.as<float>();
  ForEachTap(
      node.input(0).shape[0], window, [=](int64_t to, int64_t from, int tap) {
        const float* given = all_given + to * outputs;
        float* sums = all_sums + (input == 0 ? from * channels : tap * outputs);
        const float* factors =
            all_factors + (input == 0 ? tap * outputs : from * channels);
        if (multiplier == 1) {
          AddElementwise(given, factors, outputs, sums);
          return;
        }
        for (int64_t c = 0; c < outputs; ++c) {
          sums[input == 0 ? c / multiplier : c] +=
              given[c] * factors[input == 0 ? c : c / multiplier];
        }
      });
  return result;
}

// Each tap is a FULLY_CONNECTED from the input's pixels to some of the
// output's.
absl::StatusOr<Array> TransposedConvolution(const Node& node, int input,
                                            const Array& gradient) {
  QCAST_ASSIGN_OR_RETURN(const Window window, TransposedWindow(node));
  const Operand& filter = node.input(1);
  const Operand& image = node.input(2);
  const int64_t outputs = filter.shape[0];
  const int64_t depth = filter.shape[3];
  const int64_t taps = NumElements(filter.shape, 1, 3);
  const int64_t rows = NumElements(image.shape, 0, 3);
  const Array parts =
      Array::Zeros({static_cast<int>(rows), static_cast<int>(taps * outputs)});
  ForEachTap(image.shape[0], window, [&](int64_t from, int64_t to, int tap) {
    std::copy_n(gradient.as<float>() + to * outputs, outputs,
                parts.as<float>() + (from * taps + tap) * outputs);
  });
  Array result = Array::Zeros(node.input(input).shape);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Product product = {
        {parts.as<float>() + tap * outputs, taps * outputs},
        {filter.as<float>() + tap * depth, taps * depth},
        rows,
        outputs,
        depth};
    if (input == 2) {
      product.ToPatches(result.as<float>());
    } else {
      product.ToWeights(image.as<float>(), result.as<float>() + tap * depth);
    }
  }
  return result;
}

template <GradientRule kRule>
absl::StatusOr<Array> Layer(const Node& node, int input,
                            const Array& gradient) {
  if (FindDescription(node.op->code)->role(input) != Role::kBias)
    return kRule(node, input, gradient);
  Array sums = Array::Zeros(node.input(input).shape);
  const int64_t channels = node.input(input).size();
  for (int64_t i = 0; i < node.output().size(); i += channels) {
    cpu::AddScaled(gradient.as<float>() + i, 1, channels, sums.as<float>());
  }
  return sums;
}

absl::StatusOr<Array> BatchMatmul(const Node& node, int input,
                                  const Array& gradient) {
  QCAST_ASSIGN_OR_RETURN(const MatrixProduct product, BatchProduct(node));
  const auto& [batch, rows, depth, columns, left, right] = product;
  const bool adj_x = node.attributes().adj_x;
  const bool adj_y = node.attributes().adj_y;
  Array result = Array::Zeros(node.input(input).shape);
  const StridedLoop<3> loop(batch,
                            {StridesOf(node.output().shape), left, right});
  loop.ForEach([&, rows = rows, depth = depth,
                columns = columns](const auto& at) {
    MatrixView a = {gradient.as<float>() + at[0], columns};
    MatrixView b = {node.input(1).as<float>() + at[2], adj_y ? depth : columns,
                    !adj_y};
    cpu::ProductSize size = {rows, columns, depth};
    if (input == 1) {
      b = std::exchange(
          a, {node.input(0).as<float>() + at[1], adj_x ? rows : depth, !adj_x});
      size = {depth, rows, columns};
    }
    float* sums = result.as<float>() + at[1 + input];
    if (input == 0 ? adj_x : adj_y) {
      AddProduct(b.Transposed(), a.Transposed(),
                 {size.columns, size.depth, size.rows}, sums);
    } else {
      AddProduct(a, b, size, sums);
    }
  });
  return result;
}

}  // namespace

GradientRule FindProductRule(OpCode code) {
  switch (code) {
    case OpCode::FULLY_CONNECTED:
      return Layer<FullyConnected>;
    case OpCode::CONV_2D:
      return Layer<Convolution>;
    case OpCode::DEPTHWISE_CONV_2D:
      return Layer<DepthwiseConvolution>;
    case OpCode::TRANSPOSE_CONV:
      return Layer<TransposedConvolution>;
    case OpCode::BATCH_MATMUL:
      return BatchMatmul;
    default:
      return nullptr;
  }
}

}  // namespace qcast
