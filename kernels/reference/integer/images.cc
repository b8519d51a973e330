// Pooling and resizing. They work on codes, and never look at the scales.

#include <cmath>

#include "kernels/loops.h"
#include "kernels/reference/integer/codes.h"
#include "kernels/reference/integer/kernels.h"

namespace qcast::integer {
namespace {

// With ties away from zero.
int32_t Divide(int64_t sum, int64_t count) {
  return static_cast<int32_t>((sum + (sum > 0 ? count : -count) / 2) / count);
}

absl::Status Pool(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Window window, PoolWindow(node));
  const Shape& shape = node.input(0).shape;
  const bool averages = node.op->code == OpCode::AVERAGE_POOL_2D;
  const Ints codes = Codes(node.input(0));
  std::vector<int64_t> totals(shape[3]);
  Ints results;
  results.reserve(node.output().size());
  ForEachPixel(node.output().shape, [&](int item, int y, int x) {
    const auto [top, bottom] = window.rows.Covered(y);
    const auto [left, right] = window.columns.Covered(x);
    std::ranges::fill(totals, averages ? 0 : INT32_MIN);
    for (int row = top; row < bottom; ++row) {
      for (int column = left; column < right; ++column) {
        const int32_t* code = &codes[PixelOffset(shape, item, row, column)];
        for (int64_t& total : totals) {
          total = averages ? total + *code : std::max<int64_t>(total, *code);
          ++code;
        }
      }
    }
    const int64_t count = int64_t{bottom - top} * (right - left);
    for (const int64_t total : totals) {
      results.push_back(averages ? Divide(total, count)
                                 : static_cast<int32_t>(total));
    }
  });
  StoreCodes(results, CodeRange::Fused(node), node.output());
  return absl::OkStatus();
}

// Signed codes are resized at positions with ten bits after the point. The step
// between them is rounded too, so they drift along the axis.
constexpr int64_t kUnit = ResizeRatio::kUnit;

std::vector<ResizeTap> FixedPointTaps(const Node& node, int axis) {
  const int input = node.input(0).shape[axis];
  const int output = node.output().shape[axis];
  const int64_t step =
      ResizeRatio::Of(node.attributes(), input, output).FixedStep();
  const int64_t start =
      node.attributes().half_pixel_centers ? step / 2 - kUnit / 2 : 0;
  const auto inside = [&](int64_t position) {
    return static_cast<int>(std::clamp<int64_t>(position, 0, input - 1));
  };
  std::vector<ResizeTap> taps(output);
  for (int i = 0; i < output; ++i) {
    const int64_t position = start + i * step;
    taps[i] = {inside(position / kUnit), inside((position + kUnit - 1) / kUnit),
               static_cast<float>(position % kUnit) / kUnit};
  }
  return taps;
}

// Before the first pixel LiteRT's weights are negative. Both taps are that
// pixel, so it shows only in the rounding.
std::vector<ResizeTap> FloatTaps(const Node& node, int axis) {
  std::vector<ResizeTap> taps = ResizeTaps(node, axis);
  if (!node.attributes().half_pixel_centers) return taps;
  const float step = static_cast<float>(node.input(0).shape[axis]) /
                     static_cast<float>(taps.size());
  for (size_t i = 0; i < taps.size(); ++i) {
    const float position = (static_cast<float>(i) + 0.5F) * step - 0.5F;
    if (position < 0) taps[i].weight = position;
  }
  return taps;
}

// mix(y, x) makes the function from the four codes around a pixel to its own.
template <typename Mix>
absl::Status Resize(const Node& node, const std::vector<ResizeTap>& rows,
                    const std::vector<ResizeTap>& columns, const Mix& mix) {
  const Shape& shape = node.input(0).shape;
  const Ints codes = Codes(node.input(0));
  Ints results(node.output().size());
  int32_t* result = results.data();
  ForEachPixel(node.output().shape, [&](int item, int y, int x) {
    const auto pixel = [&](int row, int column) {
      return &codes[PixelOffset(shape, item, row, column)];
    };
    const int32_t* top_left = pixel(rows[y].low, columns[x].low);
    const int32_t* bottom_left = pixel(rows[y].high, columns[x].low);
    const int32_t* top_right = pixel(rows[y].low, columns[x].high);
    const int32_t* bottom_right = pixel(rows[y].high, columns[x].high);
    const auto blend = mix(rows[y].weight, columns[x].weight);
    for (int c = 0; c < shape[3]; ++c) {
      *result++ =
          blend(top_left[c], bottom_left[c], top_right[c], bottom_right[c]);
    }
  });
  StoreCodes(results, CodeRange::Of(node.output()), node.output());
  return absl::OkStatus();
}

absl::Status ResizeSigned(const Node& node) {
  const auto mix = [](float down, float across) {
    const auto y = static_cast<int64_t>(down * kUnit);
    const auto x = static_cast<int64_t>(across * kUnit);
    return [=](int32_t a, int32_t b, int32_t c, int32_t d) {
      const int64_t left = a * (kUnit - y) + b * y;
      const int64_t right = c * (kUnit - y) + d * y;
      return Divide(left * (kUnit - x) + right * x, kUnit * kUnit);
    };
  };
  return Resize(node, FixedPointTaps(node, 1), FixedPointTaps(node, 2), mix);
}

absl::Status ResizeUnsigned(const Node& node) {
  const auto mix = [](float y, float x) {
    return [=](float a, float b, float c, float d) {
      return ToInt(a * (1 - y) * (1 - x) + b * y * (1 - x) + c * (1 - y) * x +
                   d * y * x + 0.5F);
    };
  };
  return Resize(node, FloatTaps(node, 1), FloatTaps(node, 2), mix);
}

}  // namespace

Prepared PreparePool(const Node& /*node*/, Runtime /*runtime*/) { return Pool; }

Prepared PrepareResize(const Node& node, Runtime /*runtime*/) {
  return node.output().type == ElementType::UINT8 ? ResizeUnsigned
                                                  : ResizeSigned;
}

}  // namespace qcast::integer
