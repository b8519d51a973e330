// Pooling and resizing.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/loops.h"
#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

absl::Status Pool(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Window window, PoolWindow(node));
  QCAST_ASSIGN_OR_RETURN(const Range clamp, FusedClamp(node.attributes()));
  const Operand& input = node.input(0);
  const bool averages = node.op->code != OpCode::MAX_POOL_2D;
  const bool squares = node.op->code == OpCode::L2_POOL_2D;
  float* result = node.output().as<float>();
  ForEachPixel(node.output().shape, [&](int item, int y, int x) {
    const auto [top, bottom] = window.rows.Covered(y);
    const auto [left, right] = window.columns.Covered(x);
    for (int channel = 0; channel < input.shape[3]; ++channel) {
      double sum = 0;
      float largest = -Range::kInfinity;
      for (int row = top; row < bottom; ++row) {
        for (int column = left; column < right; ++column) {
          const float value =
              input.as<float>()[PixelOffset(input.shape, item, row, column) +
                                channel];
          sum += squares ? value * value : value;
          largest = std::max(largest, value);
        }
      }
      const auto mean =
          static_cast<float>(sum / (bottom - top) / (right - left));
      *result++ = clamp.Clamp(squares    ? std::sqrt(mean)
                              : averages ? mean
                                         : largest);
    }
  });
  return absl::OkStatus();
}

absl::Status ResizeBilinear(const Node& node) {
  const Operand& input = node.input(0);
  const std::vector<ResizeTap> rows = ResizeTaps(node, 1);
  const std::vector<ResizeTap> columns = ResizeTaps(node, 2);
  float* result = node.output().as<float>();
  ForEachPixel(node.output().shape, [&](int item, int y, int x) {
    for (int channel = 0; channel < input.shape[3]; ++channel) {
      const auto across = [&](int row) {
        const float* values = input.as<float>() + channel;
        const float left =
            values[PixelOffset(input.shape, item, row, columns[x].low)];
        const float right =
            values[PixelOffset(input.shape, item, row, columns[x].high)];
        return left + (right - left) * columns[x].weight;
      };
      const float top = across(rows[y].low);
      *result++ = top + (across(rows[y].high) - top) * rows[y].weight;
    }
  });
  return absl::OkStatus();
}

absl::Status ResizeNearest(const Node& node) {
  const Operand& input = node.input(0);
  const std::vector<ResizeTap> rows = ResizeTaps(node, 1);
  const std::vector<ResizeTap> columns = ResizeTaps(node, 2);
  const int64_t width = ByteWidth(input.type);
  char* result = node.output().as<char>();
  ForEachPixel(node.output().shape, [&](int item, int y, int x) {
    const int64_t source =
        PixelOffset(input.shape, item, rows[y].low, columns[x].low);
    result = std::copy_n(input.as<char>() + source * width,
                         input.shape[3] * width, result);
  });
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> ImageKernels() {
  using enum OpCode;
  return {{AVERAGE_POOL_2D, Pool},
          {L2_POOL_2D, Pool},
          {MAX_POOL_2D, Pool},
          {RESIZE_BILINEAR, ResizeBilinear},
          {RESIZE_NEAREST_NEIGHBOR, ResizeNearest}};
}

}  // namespace qcast::reference
