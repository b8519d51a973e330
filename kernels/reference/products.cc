// Convolutions and matrix products. They sum in double, to be a fair oracle.

#include <algorithm>

#include "ir/op_description.h"
#include "kernels/loops.h"
#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

double Dot(const float* a, const float* b, int64_t count, int64_t a_step = 1,
           int64_t b_step = 1) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    sum += double{a[i * a_step]} * b[i * b_step];
  }
  return sum;
}

// Adds the bias, applies the fused activation and stores the output.
absl::Status Finish(const Node& node, const std::vector<double>& sums) {
  QCAST_ASSIGN_OR_RETURN(const Range clamp, FusedClamp(node.attributes()));
  const int bias = FindDescription(node.op->code)->IndexOf(Role::kBias);
  const Operand& output = node.output();
  for (size_t i = 0; i < sums.size(); ++i) {
    const float offset =
        node.has_input(bias)
            ? node.input(bias).as<float>()[i % output.shape.back()]
            : 0;
    output.as<float>()[i] = clamp.Clamp(static_cast<float>(sums[i] + offset));
  }
  return absl::OkStatus();
}

absl::Status Convolution(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Window window, ConvolutionWindow(node));
  const Operand& input = node.input(0);
  const Operand& filter = node.input(1);
  const int64_t channels = filter.shape[0];
  const int64_t depth = filter.shape[3];
  const int64_t taps = NumElements(filter.shape, 1, 3);
  const int64_t group_size = channels / (input.shape[3] / depth);
  std::vector<double> sums(node.output().size());
  ForEachTap(input.shape[0], window, [&](int64_t to, int64_t from, int tap) {
    const float* pixel = input.as<float>() + from * input.shape[3];
    for (int64_t c = 0; c < channels; ++c) {
      sums[to * channels + c] +=
          Dot(pixel + c / group_size * depth,
              filter.as<float>() + (c * taps + tap) * depth, depth);
    }
  });
  return Finish(node, sums);
}

absl::Status DepthwiseConvolution(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Window window, ConvolutionWindow(node));
  const Operand& input = node.input(0);
  const int64_t channels = node.input(1).shape[3];
  const int64_t multiplier = channels / input.shape[3];
  std::vector<double> sums(node.output().size());
  ForEachTap(input.shape[0], window, [&](int64_t to, int64_t from, int tap) {
    const float* pixel = input.as<float>() + from * input.shape[3];
    const float* weights = node.input(1).as<float>() + tap * channels;
    for (int64_t c = 0; c < channels; ++c) {
      sums[to * channels + c] += double{pixel[c / multiplier]} * weights[c];
    }
  });
  return Finish(node, sums);
}

absl::Status TransposedConvolution(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Window window, TransposedWindow(node));
  const Operand& filter = node.input(1);
  const Operand& input = node.input(2);
  const int64_t channels = filter.shape[0];
  const int64_t depth = filter.shape[3];
  const int64_t taps = NumElements(filter.shape, 1, 3);
  std::vector<double> sums(node.output().size());
  ForEachTap(input.shape[0], window, [&](int64_t from, int64_t to, int tap) {
    for (int64_t c = 0; c < channels; ++c) {
      sums[to * channels + c] +=
          Dot(input.as<float>() + from * depth,
              filter.as<float>() + (c * taps + tap) * depth, depth);
    }
  });
  return Finish(node, sums);
}

// Calls visit(position, source, tap) as ForEachTap does, for a volume.
template <typename Visit>
void ForEachVolumeTap(int batch, const VolumeWindow& window,
                      const Visit& visit) {
  const auto& [depth, rows, columns] = window;
  for (int64_t plane = 0; plane < int64_t{batch} * depth.output; ++plane) {
    for (int64_t layer = 0; layer < depth.filter; ++layer) {
      const int z = depth.Source(plane % depth.output, layer);
      if (!depth.Contains(z)) continue;
      const int64_t source = plane / depth.output * depth.input + z;
      ForEachTap(1, {rows, columns}, [&](int64_t to, int64_t from, int tap) {
        visit(plane * rows.output * columns.output + to,
              source * rows.input * columns.input + from,
              layer * rows.filter * columns.filter + tap);
      });
    }
  }
}

absl::Status VolumeConvolution(const Node& node) {
  const Operand& input = node.input(0);
  const Operand& filter = node.input(1);
  QCAST_ASSIGN_OR_RETURN(
      const VolumeWindow window,
      MakeVolumeWindow(node.attributes(), input.shape, filter.shape));
  const int64_t depth = filter.shape[3];
  const int64_t channels = filter.shape[4];
  std::vector<double> sums(node.output().size());
  ForEachVolumeTap(input.shape[0], window,
                   [&](int64_t to, int64_t from, int64_t tap) {
                     for (int64_t c = 0; c < channels; ++c) {
                       sums[to * channels + c] +=
                           Dot(input.as<float>() + from * depth,
                               filter.as<float>() + tap * depth * channels + c,
                               depth, 1, channels);
                     }
                   });
  return Finish(node, sums);
}

absl::Status TransposedVolumeConvolution(const Node& node) {
  const Operand& filter = node.input(1);
  const Operand& input = node.input(2);
  QCAST_ASSIGN_OR_RETURN(
      const VolumeWindow window,
      MakeVolumeWindow(node.attributes(), node.output().shape, filter.shape));
  const int64_t channels = filter.shape[3];
  const int64_t depth = filter.shape[4];
  std::vector<double> sums(node.output().size());
  ForEachVolumeTap(
      input.shape[0], window, [&](int64_t from, int64_t to, int64_t tap) {
        for (int64_t c = 0; c < channels; ++c) {
          sums[to * channels + c] +=
              Dot(input.as<float>() + from * depth,
                  filter.as<float>() + (tap * channels + c) * depth, depth);
        }
      });
  return Finish(node, sums);
}

absl::Status FullyConnected(const Node& node) {
  const int64_t channels = node.input(1).shape[0];
  const int64_t depth = node.input(1).shape[1];
  std::vector<double> sums(node.output().size());
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    sums[i] = Dot(node.input(0).as<float>() + i / channels * depth,
                  node.input(1).as<float>() + i % channels * depth, depth);
  }
  return Finish(node, sums);
}

absl::Status BatchMatmul(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(MatrixProduct product, BatchProduct(node));
  const size_t row_axis = product.batch.size();
  const int64_t left_step = std::exchange(product.left[row_axis + 1], 0);
  const int64_t right_step = std::exchange(product.right[row_axis], 0);
  const Shape& shape = node.output().shape;
  const StridedLoop<3> loop(shape,
                            {StridesOf(shape), product.left, product.right});
  loop.ForEach([&](const auto& at) {
    node.output().as<float>()[at[0]] = static_cast<float>(Dot(
        node.input(0).as<float>() + at[1], node.input(1).as<float>() + at[2],
        product.depth, left_step, right_step));
  });
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> ProductKernels() {
  using enum OpCode;
  return {{CONV_2D, Convolution},
          {DEPTHWISE_CONV_2D, DepthwiseConvolution},
          {TRANSPOSE_CONV, TransposedConvolution},
          {CONV_3D, VolumeConvolution},
          {CONV_3D_TRANSPOSE, TransposedVolumeConvolution},
          {FULLY_CONNECTED, FullyConnected},
          {BATCH_MATMUL, BatchMatmul}};
}

}  // namespace qcast::reference
