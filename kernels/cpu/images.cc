// Depthwise convolution, pooling and resizing, in vectors along the channels.

#include <algorithm>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "model/geometry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/images.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h.
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::cpu::HWY_NAMESPACE {
namespace {

// One row of a depthwise convolution's output. Its input rows are padded.
struct DepthwiseRow {
  struct Tap {
    const float* input;
    const float* weights;
  };

  // Four neighbours share each load of the weights and hide the latency of one
  // another's sums. With fewer than four in the row, some are the same pixel.
  void Compute(float* HWY_RESTRICT output) const {
    const int64_t apart = width >= 4 ? 1 : 0;
    const int64_t in = apart * step;
    const int64_t out = apart * channels;
    const Range limits = clamp;
    for (int64_t next = 0; next < width; next += 1 + 3 * apart) {
      const int64_t x = std::min(next, width - 1 - 3 * apart);
      ForEachVector(channels, [&](auto d, int64_t c) HWY_ATTR {
        auto sum0 = hn::LoadU(d, bias + c);
        auto sum1 = sum0;
        auto sum2 = sum0;
        auto sum3 = sum0;
        const int64_t offset = x * step + c;
        for (const Tap& tap : taps) {
          const auto weights = hn::LoadU(d, tap.weights + c);
          const float* input = tap.input + offset;
          sum0 = hn::MulAdd(hn::LoadU(d, input), weights, sum0);
          sum1 = hn::MulAdd(hn::LoadU(d, input + in), weights, sum1);
          sum2 = hn::MulAdd(hn::LoadU(d, input + 2 * in), weights, sum2);
          sum3 = hn::MulAdd(hn::LoadU(d, input + 3 * in), weights, sum3);
        }
        float* result = output + x * channels + c;
        hn::StoreU(Clamp(d, sum0, limits), d, result);
        hn::StoreU(Clamp(d, sum1, limits), d, result + out);
        hn::StoreU(Clamp(d, sum2, limits), d, result + 2 * out);
        hn::StoreU(Clamp(d, sum3, limits), d, result + 3 * out);
      });
    }
  }

  std::vector<Tap> taps;
  const float* bias;
  int64_t width;
  int64_t channels;
  int64_t step;  // Between the inputs of neighbouring outputs.
  Range clamp;
};

void Depthwise(const Node& node, const Window& window, Range clamp,
               Block& scratch) {
  const auto& [rows, columns] = window;
  const int64_t channels = node.output().shape[3];
  const int64_t row_size = columns.input * channels;
  const int64_t margin = columns.pad_before * channels;
  const int64_t padded_size =
      margin + row_size + columns.pad_after() * channels;

  // The rows under the filter, each copied once into a ring between zeros.
  const int ring_size =
      std::min((rows.filter - 1) * rows.dilation + 1, rows.input);
  auto* ring = scratch.Reserve<float>(ring_size * padded_size + channels);
  float* no_bias = ring + ring_size * padded_size;
  std::fill_n(no_bias, channels, 0);
  std::vector<const float*> held(ring_size);
  const auto padded_row = [&](const float* image, int row) -> const float* {
    const float* source = image + row * row_size;
    if (padded_size == row_size) return source;
    float* slot = ring + row % ring_size * padded_size;
    if (std::exchange(held[row % ring_size], source) != source) {
      std::fill_n(slot, margin, 0);
      std::fill(std::copy_n(source, row_size, slot + margin),
                slot + padded_size, 0);
    }
    return slot;
  };

  DepthwiseRow work = {
      .bias = node.has_input(2) ? node.input(2).as<float>() : no_bias,
      .width = columns.output,
      .channels = channels,
      .step = columns.stride * channels,
      .clamp = clamp};
  std::vector<const float*> lines(rows.filter);
  float* output = node.output().as<float>();
  for (int64_t item = 0; item < node.output().shape[0]; ++item) {
    const float* image =
        node.input(0).as<float>() + item * rows.input * row_size;
    for (int y = 0; y < rows.output; ++y, output += columns.output * channels) {
      for (int i = 0; i < rows.filter; ++i) {
        const int row = rows.Source(y, i);
        lines[i] = rows.Contains(row) ? padded_row(image, row) : nullptr;
      }
      // Column by column, as XNNPACK sums: a hybrid layer that follows turns a
      // difference in the last bit into a whole step.
      work.taps.clear();
      for (int64_t j = 0; j < columns.filter; ++j) {
        for (int64_t i = 0; i < rows.filter; ++i) {
          if (lines[i] == nullptr) continue;
          work.taps.push_back({lines[i] + j * columns.dilation * channels,
                               node.input(1).as<float>() +
                                   (i * columns.filter + j) * channels});
        }
      }
      work.Compute(output);
    }
  }
}

template <bool kAverages>
void PoolAs(const Node& node, const Window& window, Range clamp) {
  const auto& [rows, columns] = window;
  const int64_t channels = node.output().shape[3];
  const int64_t row_size = columns.input * channels;
  float* output = node.output().as<float>();
  for (int64_t line = 0; line < NumElements(node.output().shape, 0, 2);
       ++line) {
    const float* image =
        node.input(0).as<float>() + line / rows.output * rows.input * row_size;
    const auto [top, bottom] =
        rows.Covered(static_cast<int>(line % rows.output));
    for (int x = 0; x < columns.output; ++x, output += channels) {
      const auto [left, right] = columns.Covered(x);
      const float count =
          static_cast<float>(bottom - top) * static_cast<float>(right - left);
      ForEachVector(channels, [&](auto d, int64_t c) HWY_ATTR {
        auto total = hn::Set(d, kAverages ? 0 : -Range::kInfinity);
        for (int64_t row = top; row < bottom; ++row) {
          for (int64_t column = left; column < right; ++column) {
            const auto value =
                hn::LoadU(d, image + row * row_size + column * channels + c);
            total = kAverages ? hn::Add(total, value) : hn::Max(total, value);
          }
        }
        if (kAverages) total = hn::Div(total, hn::Set(d, count));
        hn::StoreU(Clamp(d, total, clamp), d, output + c);
      });
    }
  }
}

void Pool(const Node& node, const Window& window, Range clamp) {
  node.op->code == OpCode::AVERAGE_POOL_2D ? PoolAs<true>(node, window, clamp)
                                           : PoolAs<false>(node, window, clamp);
}

void Resize(const Node& node, const std::vector<ResizeTap>& rows,
            const std::vector<ResizeTap>& columns) {
  const Shape& shape = node.input(0).shape;
  const int64_t channels = shape[3];
  const int64_t row_size = shape[2] * channels;
  float* output = node.output().as<float>();
  for (int64_t item = 0; item < shape[0]; ++item) {
    const float* image = node.input(0).as<float>() + item * shape[1] * row_size;
    for (const ResizeTap& row : rows) {
      for (const ResizeTap& column : columns) {
        ForEachVector(channels, [&](auto d, int64_t c) HWY_ATTR {
          const auto across = [&](int64_t y) HWY_ATTR {
            const float* line = image + y * row_size + c;
            const auto left = hn::LoadU(d, line + column.low * channels);
            const auto right = hn::LoadU(d, line + column.high * channels);
            return hn::MulAdd(hn::Sub(right, left), hn::Set(d, column.weight),
                              left);
          };
          const auto top = across(row.low);
          hn::StoreU(hn::MulAdd(hn::Sub(across(row.high), top),
                                hn::Set(d, row.weight), top),
                     d, output + c);
        });
        output += channels;
      }
    }
  }
}

}  // namespace
}  // namespace qcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast::cpu {
namespace {

HWY_EXPORT(Depthwise);
HWY_EXPORT(Pool);
HWY_EXPORT(Resize);

}  // namespace

Kernel PrepareDepthwise(const Node& node, Workspace& workspace) {
  if (node.output().shape[3] != node.input(0).shape[3]) return {};
  return [window = *ConvolutionWindow(node),
          clamp = *FusedClamp(node.options()), &workspace](const Node& node) {
    HWY_DYNAMIC_DISPATCH(Depthwise)(node, window, clamp, workspace.scratch[0]);
    return absl::OkStatus();
  };
}

Kernel PreparePool(const Node& node, Workspace& /*workspace*/) {
  return [window = *PoolWindow(node),
          clamp = *FusedClamp(node.options())](const Node& node) {
    HWY_DYNAMIC_DISPATCH(Pool)(node, window, clamp);
    return absl::OkStatus();
  };
}

Kernel PrepareResize(const Node& node, Workspace& /*workspace*/) {
  return [rows = ResizeTaps(node, 1),
          columns = ResizeTaps(node, 2)](const Node& node) {
    HWY_DYNAMIC_DISPATCH(Resize)(node, rows, columns);
    return absl::OkStatus();
  };
}

}  // namespace qcast::cpu
#endif  // HWY_ONCE
