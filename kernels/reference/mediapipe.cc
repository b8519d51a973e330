// MediaPipe's own operators.

#include "ir/mediapipe.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "kernels/loops.h"
#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

// As x + iy, so that a product turns it.
using Point = std::complex<double>;

// The second output counts the taps, and is a tenth more so that it survives
// being cut to an integer.
absl::Status PoolWithPlaces(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Window window, PoolWindow(node));
  QCAST_ASSIGN_OR_RETURN(const Range clamp, FusedClamp(node.attributes()));
  const Operand& input = node.input(0);
  const int64_t channels = input.shape[3];
  const std::span<float> largest = node.output(0).floats();
  const std::span<float> places = node.output(1).floats();
  std::ranges::fill(largest, std::numeric_limits<float>::lowest());
  std::ranges::fill(places, 0.1F);
  ForEachTap(input.shape[0], window, [&](int64_t to, int64_t from, int tap) {
    for (int64_t c = 0; c < channels; ++c) {
      const float value = input.as<float>()[from * channels + c];
      if (!(value > largest[to * channels + c])) continue;
      largest[to * channels + c] = value;
      places[to * channels + c] = static_cast<float>(tap) + 0.1F;
    }
  });
  for (float& value : largest) value = clamp.Clamp(value);
  return absl::OkStatus();
}

absl::Status Unpool(const Node& node) {
  const Attributes& attributes = node.attributes();
  const Shape& from = node.input(0).shape;
  const Operand& output = node.output();
  const int64_t width = attributes.filter_width;
  const int64_t taps = width * attributes.filter_height;
  // Along an axis, the first position of the window of an input position.
  const auto start = [&](int axis, int64_t position, int64_t stride,
                         int64_t filter) {
    const int64_t excess = (from[axis] - 1) * (stride - filter);
    return position * stride - std::max<int64_t>(excess / 2, 0);
  };
  std::ranges::fill(output.floats(), 0);
  for (int64_t i = 0; i < node.input(0).size(); ++i) {
    const float place = node.input(1).as<float>()[i];
    QCAST_REQUIRE(place >= 0 && place < static_cast<float>(taps), "the place ",
                  place, " is outside its window");
    const auto tap = static_cast<int64_t>(place);
    const int64_t pixel = i / from[3];
    const int64_t x =
        start(2, pixel % from[2], attributes.stride_w, width) + tap % width;
    const int64_t y =
        start(1, pixel / from[2] % from[1], attributes.stride_h, taps / width) +
        tap / width;
    QCAST_RETURN_IF_ERROR(CheckIndex(y, output.shape[1]));
    QCAST_RETURN_IF_ERROR(CheckIndex(x, output.shape[2]));
    output.as<float>()[PixelOffset(output.shape, pixel / from[2] / from[1], y,
                                   x) +
                       i % from[3]] = node.input(0).as<float>()[i];
  }
  return absl::OkStatus();
}

// The matrix takes the crop's pixels to the landmarks' space.
absl::Status CropMatrix(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Crop crop, Crop::Of(node));
  const auto landmark = [&](int64_t index) {
    const float* at = node.input(0).as<float>() + 3 * index;
    return Point(at[0], at[1]);
  };
  const double angle =
      crop.angle - std::arg(landmark(crop.right) - landmark(crop.left));
  const Point turn(std::cos(angle), std::sin(angle));
  Point low = landmark(crop.landmarks[0]) * turn;
  Point high = low;
  for (const int index : crop.landmarks) {
    const Point at = landmark(index) * turn;
    low = {std::min(low.real(), at.real()), std::min(low.imag(), at.imag())};
    high = {std::max(high.real(), at.real()), std::max(high.imag(), at.imag())};
  }
  const Point view((high - low).real() * crop.scale_x,
                   (high - low).imag() * crop.scale_y);
  const Point origin = (low + high - view) / 2.0 / turn;
  const Point across = Point(view.real() / crop.width, 0) / turn;
  const Point down = Point(0, view.imag() / crop.height) / turn;
  // clang-format off
  const double matrix[] = {across.real(), down.real(), 0, origin.real(),
                           across.imag(), down.imag(), 0, origin.imag(),
                           0, 0, 1, 0,
                           0, 0, 0, 1};
  // clang-format on
  std::ranges::copy(matrix, node.output().as<float>());
  return absl::OkStatus();
}

// By the matrix that is a node's second input.
Point Move(const Node& node, double x, double y) {
  const float* matrix = node.input(1).as<float>();
  return {matrix[0] * x + matrix[1] * y + matrix[3],
          matrix[4] * x + matrix[5] * y + matrix[7]};
}

absl::Status MoveLandmarks(const Node& node) {
  const std::span<float> values = node.output().floats();
  std::ranges::copy(node.input(0).floats(), values.begin());
  for (size_t i = 0; i < values.size(); i += node.output().shape[2]) {
    const Point moved = Move(node, values[i], values[i + 1]);
    values[i] = static_cast<float>(moved.real());
    values[i + 1] = static_cast<float>(moved.imag());
  }
  return absl::OkStatus();
}

// It moves the pixels' centres. Those that leave the input are zero.
absl::Status Warp(const Node& node) {
  const Operand& input = node.input(0);
  const int last_row = input.shape[1] - 1;
  const int last_column = input.shape[2] - 1;
  std::ranges::fill(node.output().floats(), 0);
  ForEachPixel(node.output().shape, [&](int /*item*/, int y, int x) {
    const Point at = Move(node, x + 0.5, y + 0.5) - Point(0.5, 0.5);
    const bool is_inside = at.real() >= 0 && at.real() <= last_column &&
                           at.imag() >= 0 && at.imag() <= last_row;
    if (!is_inside) return;
    const int left = static_cast<int>(at.real());
    const int top = static_cast<int>(at.imag());
    float* result =
        node.output().as<float>() + PixelOffset(node.output().shape, 0, y, x);
    for (int row = top; row <= std::min(top + 1, last_row); ++row) {
      for (int column = left; column <= std::min(left + 1, last_column);
           ++column) {
        const auto weight =
            static_cast<float>((1 - std::abs(at.imag() - row)) *
                               (1 - std::abs(at.real() - column)));
        const float* pixel =
            input.as<float>() + PixelOffset(input.shape, 0, row, column);
        for (int c = 0; c < input.shape[3]; ++c) result[c] += weight * pixel[c];
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> MediapipeKernels() {
  using enum OpCode;
  return {{MAX_POOL_WITH_ARGMAX, PoolWithPlaces},
          {MAX_UNPOOL, Unpool},
          {LANDMARKS_TO_MATRIX, CropMatrix},
          {TRANSFORM_LANDMARKS, MoveLandmarks},
          {TRANSFORM_BILINEAR, Warp}};
}

}  // namespace qcast::reference
