#include "ir/geometry.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace qcast {
namespace {

// Keeps a window's positions within an int.
constexpr int64_t kMaxWindowExtent = 1 << 30;

// Still beyond any axis if it was, and small enough to add to another.
int64_t Addable(int64_t index) {
  return std::clamp(index, -kMaxElements * 2, kMaxElements * 2);
}

bool HasBit(int mask, size_t bit) { return ((mask >> bit) & 1) != 0; }

void TakeAxis(Slice& slice, int64_t start, int64_t step, int64_t size) {
  slice.starts.push_back(start);
  slice.steps.push_back(step);
  slice.sizes.push_back(static_cast<int>(size));
  slice.result.push_back(static_cast<int>(size));
}

// Python's begin:end:step, where a missing bound is the end of the axis.
void TakeRange(Slice& slice, int64_t size, std::optional<int64_t> begin,
               std::optional<int64_t> end, int64_t step) {
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto bound = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  const int64_t first = begin ? bound(*begin) : step > 0 ? low : high;
  const int64_t last = end ? bound(*end) : step > 0 ? high : low;
  const int64_t count = (last - first + step - (step > 0 ? 1 : -1)) / step;
  TakeAxis(slice, first, step, std::max<int64_t>(count, 0));
}

}  // namespace

int WindowAxis::pad_after() const {
  return std::max(Source(output - 1, filter - 1) + 1 - input, 0);
}

absl::StatusOr<WindowAxis> Slide(WindowAxis axis,
                                 const Attributes& attributes) {
  const int64_t extent = (axis.filter - int64_t{1}) * axis.dilation + 1;
  QCAST_REQUIRE(axis.stride > 0 && axis.dilation > 0 && axis.filter > 0 &&
                    extent + axis.stride + axis.input < kMaxWindowExtent,
                "filter ", axis.filter, ", stride ", axis.stride,
                " and dilation ", axis.dilation, " make no valid window");
  const bool same = attributes.padding == Padding::SAME;
  const int64_t starts = same ? axis.input : axis.input - extent + 1;
  QCAST_REQUIRE(starts > 0, "a window of ", extent,
                " does not fit an input of ", axis.input);
  axis.output = static_cast<int>((starts + axis.stride - 1) / axis.stride);
  axis.pad_before = axis.pad_after() / 2;
  return axis;
}

absl::StatusOr<Window> MakeWindow(const Attributes& attributes,
                                  const Shape& image, int filter_height,
                                  int filter_width) {
  QCAST_REQUIRE(image.size() == 4, "an image needs rank 4, not ",
                ToString(image));
  Window window;
  QCAST_ASSIGN_OR_RETURN(window.rows,
                         Slide({.input = image[1],
                                .filter = filter_height,
                                .stride = attributes.stride_h,
                                .dilation = attributes.dilation_h_factor},
                               attributes));
  QCAST_ASSIGN_OR_RETURN(window.columns,
                         Slide({.input = image[2],
                                .filter = filter_width,
                                .stride = attributes.stride_w,
                                .dilation = attributes.dilation_w_factor},
                               attributes));
  return window;
}

absl::StatusOr<Window> ConvolutionWindow(const Node& node) {
  const Shape& filter = node.input(1).shape;
  QCAST_REQUIRE(filter.size() == 4, "a filter needs rank 4, not ",
                ToString(filter));
  return MakeWindow(node.attributes(), node.input(0).shape, filter[1],
                    filter[2]);
}

absl::StatusOr<Window> TransposedWindow(const Node& node) {
  const Shape& filter = node.input(1).shape;
  const Shape& input = node.input(2).shape;
  QCAST_REQUIRE(filter.size() == 4 && input.size() == 4,
                "the filter and the input need rank 4");
  QCAST_ASSIGN_OR_RETURN(const Shape output,
                         CheckedShape(node.input(0).Ints()));
  QCAST_ASSIGN_OR_RETURN(Window window, MakeWindow(node.attributes(), output,
                                                   filter[1], filter[2]));
  QCAST_REQUIRE(
      int64_t{input[1]} * window.rows.stride < kMaxWindowExtent &&
          int64_t{input[2]} * window.columns.stride < kMaxWindowExtent,
      "the strides are too large");
  window.rows.output = input[1];
  window.columns.output = input[2];
  return window;
}

absl::StatusOr<Window> PoolWindow(const Node& node) {
  return MakeWindow(node.attributes(), node.input(0).shape,
                    node.attributes().filter_height,
                    node.attributes().filter_width);
}

absl::StatusOr<VolumeWindow> MakeVolumeWindow(const Attributes& attributes,
                                              const Shape& volume,
                                              const Shape& filter) {
  QCAST_REQUIRE(volume.size() == 5 && filter.size() == 5,
                "the volume and the filter need rank 5");
  VolumeWindow window = {{
      {.stride = attributes.stride_d, .dilation = attributes.dilation_d_factor},
      {.stride = attributes.stride_h, .dilation = attributes.dilation_h_factor},
      {.stride = attributes.stride_w, .dilation = attributes.dilation_w_factor},
  }};
  for (size_t axis = 0; axis < window.size(); ++axis) {
    window[axis].input = volume[axis + 1];
    window[axis].filter = filter[axis];
    QCAST_ASSIGN_OR_RETURN(window[axis], Slide(window[axis], attributes));
  }
  return window;
}

ResizeRatio ResizeRatio::Of(const Attributes& attributes, int input_size,
                            int output_size) {
  const int shrink = attributes.align_corners && output_size > 1 ? 1 : 0;
  return {input_size - shrink, output_size - shrink};
}

std::vector<ResizeTap> ResizeTaps(const Node& node, int axis) {
  const int input = node.input(0).shape[axis];
  const int output = node.output().shape[axis];
  const bool align = node.attributes().align_corners;
  const float centre = node.attributes().half_pixel_centers ? 0.5F : 0;
  const auto ratio = ResizeRatio::Of(node.attributes(), input, output);
  const float step =
      static_cast<float>(ratio.input) / static_cast<float>(ratio.output);
  const auto inside = [&](float position) {
    return std::clamp(static_cast<int>(position), 0, input - 1);
  };
  std::vector<ResizeTap> taps(output);
  for (int i = 0; i < output; ++i) {
    const float position = (static_cast<float>(i) + centre) * step;
    if (node.op->code == OpCode::RESIZE_NEAREST_NEIGHBOR) {
      const int nearest = inside(align ? std::round(position) : position);
      taps[i] = {nearest, nearest, 0};
    } else {
      const float source = position - centre;
      taps[i] = {inside(std::floor(source)), inside(std::ceil(source)),
                 source - std::floor(source)};
    }
  }
  return taps;
}

absl::StatusOr<Range> FusedClamp(const Attributes& attributes) {
  using enum Activation;
  switch (attributes.activation) {
    case NONE:
      return Range::All();
    case RELU:
      return Range{0, Range::kInfinity};
    case RELU6:
      return Range{0, 6};
    case RELU_N1_TO_1:
      return Range{-1, 1};
    default:
      return Unsupported("its fused activation is not a clamp");
  }
}

absl::StatusOr<Slice> PlainSlice(const Node& node) {
  const Shape& shape = node.input(0).shape;
  const std::vector<int64_t> begin = node.input(1).Ints();
  const std::vector<int64_t> size = node.input(2).Ints();
  QCAST_REQUIRE(begin.size() == shape.size() && size.size() == shape.size(),
                "it needs a start and a size for each axis");
  Slice slice;
  for (size_t i = 0; i < shape.size(); ++i) {
    QCAST_REQUIRE(begin[i] >= 0 && begin[i] <= shape[i] && size[i] >= -1 &&
                      size[i] <= shape[i] - begin[i],
                  "the slice leaves axis ", i, " of ", ToString(shape));
    TakeAxis(slice, begin[i], 1, size[i] == -1 ? shape[i] - begin[i] : size[i]);
  }
  return slice;
}

absl::StatusOr<Slice> StridedSlice(const Node& node) {
  const Shape& shape = node.input(0).shape;
  const std::vector<int64_t> begin = node.input(1).Ints();
  const std::vector<int64_t> end = node.input(2).Ints();
  const std::vector<int64_t> steps = node.input(3).Ints();
  QCAST_REQUIRE(end.size() == begin.size() && steps.size() == begin.size() &&
                    begin.size() <= kMaxRank,
                "its starts, ends and strides differ in number");
  const Attributes& attributes = node.attributes();
  const int new_axes = attributes.new_axis_mask;
  Slice slice;
  const auto take_whole_axes_until = [&](int64_t count) {
    while (std::ssize(slice.sizes) < count) {
      TakeAxis(slice, 0, 1, shape[slice.sizes.size()]);
    }
  };
  for (size_t i = 0; i < begin.size(); ++i) {
    if (HasBit(attributes.ellipsis_mask, i)) {
      int64_t later = 0;
      for (size_t j = i + 1; j < begin.size(); ++j) {
        later += HasBit(new_axes, j) ? 0 : 1;
      }
      take_whole_axes_until(std::ssize(shape) - later);
      continue;
    }
    if (HasBit(new_axes, i)) {
      slice.result.push_back(1);
      continue;
    }
    QCAST_REQUIRE(slice.sizes.size() < shape.size() && steps[i] != 0 &&
                      std::in_range<int>(steps[i]),
                  "it has a stride of zero or too many axes");
    const int size = shape[slice.sizes.size()];
    std::optional<int64_t> first;
    std::optional<int64_t> last;
    if (!HasBit(attributes.begin_mask, i)) first = begin[i];
    if (!HasBit(attributes.end_mask, i)) {
      last = Addable(end[i]) + (attributes.offset ? Addable(begin[i]) : 0);
    }
    if (HasBit(attributes.shrink_axis_mask, i)) {
      QCAST_ASSIGN_OR_RETURN(const int index,
                             CheckedAxis(first.value_or(0), size));
      TakeAxis(slice, index, 1, 1);
      slice.result.pop_back();
    } else {
      TakeRange(slice, size, first, last, steps[i]);
    }
  }
  take_whole_axes_until(std::ssize(shape));
  return slice;
}

absl::StatusOr<std::vector<bool>> AxisFlags(const Operand& input,
                                            const Operand& axes) {
  std::vector<bool> flags(input.rank());
  if (input.rank() == 0) return flags;
  for (const int64_t axis : axes.Ints()) {
    QCAST_ASSIGN_OR_RETURN(const int index, CheckedAxis(axis, input.rank()));
    flags[index] = true;
  }
  return flags;
}

absl::StatusOr<int> ScalarAxis(const Operand& axis, int rank) {
  QCAST_REQUIRE(axis.size() == 1, "its axis is not one number");
  return CheckedAxis(axis.Ints()[0], rank);
}

absl::StatusOr<MatrixProduct> BatchProduct(const Node& node) {
  const Shape& left = node.input(0).shape;
  const Shape& right = node.input(1).shape;
  QCAST_REQUIRE(left.size() >= 2 && right.size() >= 2,
                "matrices need rank 2 or more");
  MatrixProduct product;
  QCAST_ASSIGN_OR_RETURN(product.batch,
                         Broadcast({left.begin(), left.end() - 2},
                                   {right.begin(), right.end() - 2}));
  // Sets the strides, and returns the height and width.
  const auto view = [&](const Shape& shape, bool transposed, Strides& strides) {
    Shape full = product.batch;
    full.insert(full.end(), shape.end() - 2, shape.end());
    strides = BroadcastStrides(shape, full);
    const size_t row = product.batch.size();
    strides[row] = full[row + 1];
    strides[row + 1] = 1;
    if (!transposed) return std::pair(full[row], full[row + 1]);
    std::swap(strides[row], strides[row + 1]);
    return std::pair(full[row + 1], full[row]);
  };
  int right_depth = 0;
  std::tie(product.rows, product.depth) =
      view(left, node.attributes().adj_x, product.left);
  std::tie(right_depth, product.columns) =
      view(right, node.attributes().adj_y, product.right);
  QCAST_REQUIRE(product.depth == right_depth, "cannot multiply ",
                ToString(left), " by ", ToString(right));
  return product;
}

}  // namespace qcast
