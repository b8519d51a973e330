// Pooling and resizing, in vectors along the channels.

#include <algorithm>
#include <vector>

#include "ir/geometry.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/images.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h.
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::cpu::HWY_NAMESPACE {
namespace {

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

HWY_EXPORT(Pool);
HWY_EXPORT(Resize);

}  // namespace

Kernel PreparePool(const Node& node, Workspace& /*workspace*/) {
  return [window = *PoolWindow(node),
          clamp = *FusedClamp(node.attributes())](const Node& node) {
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
