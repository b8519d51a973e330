// What operators' options and parameters mean, worked out and checked once for
// both the shape rules and the kernels.

#ifndef QCAST_IR_GEOMETRY_H_
#define QCAST_IR_GEOMETRY_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "ir/node.h"
#include "quant/range.h"

namespace qcast {

// How a filter slides along one axis.
struct WindowAxis {
  // The input position that a tap reads; it may lie in the padding.
  int Source(int position, int tap) const {
    return position * stride + tap * dilation - pad_before;
  }
  bool Contains(int source) const { return source >= 0 && source < input; }

  // The input positions [first, last) under an undilated filter.
  std::pair<int, int> Covered(int position) const {
    return {std::max(Source(position, 0), 0),
            std::min(Source(position, filter), input)};
  }

  // The padding that the last position reaches into, or zero.
  int pad_after() const;

  int input = 0;
  int output = 0;
  int filter = 1;
  int stride = 1;
  int dilation = 1;
  int pad_before = 0;
};

struct Window {
  WindowAxis rows;
  WindowAxis columns;
};

// Fills in an axis's output and padding from the rest.
absl::StatusOr<WindowAxis> Slide(WindowAxis axis, const Attributes& attributes);

// For an image [N, H, W, C], with strides and padding from the options. That of
// TRANSPOSE_CONV is the window of the convolution from its output to its input.
absl::StatusOr<Window> MakeWindow(const Attributes& attributes,
                                  const Shape& image, int filter_height,
                                  int filter_width);
absl::StatusOr<Window> ConvolutionWindow(const Node& node);
absl::StatusOr<Window> TransposedWindow(const Node& node);
absl::StatusOr<Window> PoolWindow(const Node& node);

// The depth, rows and columns of CONV_3D, or of the one that undoes a
// CONV_3D_TRANSPOSE.
using VolumeWindow = std::array<WindowAxis, 3>;
absl::StatusOr<VolumeWindow> MakeVolumeWindow(const Attributes& attributes,
                                              const Shape& volume,
                                              const Shape& filter);

// Along one axis of a resize, so many steps of the input span so many of the
// output.
struct ResizeRatio {
  // LiteRT's integer kernel has positions with ten bits after the point.
  static constexpr int64_t kUnit = 1 << 10;

  static ResizeRatio Of(const Attributes& attributes, int input_size,
                        int output_size);

  // The step between that kernel's positions, for an output that is not empty.
  // It is rounded, so they drift.
  int64_t FixedStep() const { return (kUnit * input + output / 2) / output; }

  int input = 1;
  int output = 1;
};

// The input positions that one output position of a resize lies between.
struct ResizeTap {
  int low = 0;
  int high = 0;
  float weight = 0;  // Of `high`.
};
std::vector<ResizeTap> ResizeTaps(const Node& node, int axis);

// What a fused activation clamps to; Unsupported if it is no clamp.
absl::StatusOr<Range> FusedClamp(const Attributes& attributes);

// The part of its first input that a SLICE or a STRIDED_SLICE takes.
struct Slice {
  std::vector<int64_t> starts;
  std::vector<int64_t> steps;
  Shape sizes;   // One for each axis of the input.
  Shape result;  // Those, with axes dropped and added.
};
absl::StatusOr<Slice> PlainSlice(const Node& node);
absl::StatusOr<Slice> StridedSlice(const Node& node);

// For each axis of `input`, whether `axes` lists it.
absl::StatusOr<std::vector<bool>> AxisFlags(const Operand& input,
                                            const Operand& axes);

// The one integer that an operand holds, as an axis.
absl::StatusOr<int> ScalarAxis(const Operand& axis, int rank);

// BATCH_MATMUL as [batch..., rows, depth] times [batch..., depth, columns]. The
// strides, of those shapes, take in transposition and broadcasting.
struct MatrixProduct {
  Shape batch;
  int rows = 0;
  int depth = 0;
  int columns = 0;
  Strides left;
  Strides right;
};
absl::StatusOr<MatrixProduct> BatchProduct(const Node& node);

}  // namespace qcast

#endif  // QCAST_IR_GEOMETRY_H_
