// Depthwise convolution, in vectors along the channels.

#include <array>
#include <type_traits>
#include <vector>

#include "ir/geometry.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/depthwise.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h.
#include "kernels/cpu/layers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::cpu::HWY_NAMESPACE {
namespace {

// Neighbours share loads, and hide the latency of one another's sums.
constexpr int kRows = 2;
constexpr int kPixels = 4;

// `Stored` is float, or int8_t for codes. Floats sum those exactly up to 2^24.
template <typename Tag, typename Stored, typename Finish>
class Depthwise {
 public:
  Depthwise(const Node& node, Finish finish, ConstantCache& constants)
      : window_(*ConvolutionWindow(node)),
        channels_(node.output().shape[3]),
        taps_(int64_t{window_.rows.filter} * window_.columns.filter),
        finish_(std::move(finish)),
        bias_(
            BiasOf<std::conditional_t<kHasCodes, int32_t, float>, float>(node)),
        zero_point_(kHasCodes ? node.input(0).quantization->zero_point() : 0),
        padding_(window_.columns.input * channels_,
                 static_cast<Stored>(zero_point_)),
        lines_(size_t{kRows} * window_.rows.filter) {
    const auto* stored = node.input(1).as<Stored>();
    weights_ = static_cast<const float*>(constants.Get(
        stored, absl::StrCat("taps ", kLanes, " ", channels_, " ", kHasCodes),
        vectors() * taps_ * kLanes * sizeof(float), [&](void* memory) {
          auto* to = static_cast<float*>(memory);
          for (int64_t vector = 0; vector < vectors(); ++vector) {
            const Stored* first =
                stored + FirstChannel(vector, kLanes, channels_);
            for (int64_t tap = 0; tap < taps_; ++tap) {
              to = std::copy_n(first + tap * channels_, kLanes, to);
            }
          }
        }));
  }

  absl::Status operator()(const Node& node) {
    ComputeResults(node, finish_,
                   [&](const Results& results) { Compute(node, results); });
    return absl::OkStatus();
  }

 private:
  static constexpr bool kHasCodes = std::is_same_v<Stored, int8_t>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());
  using Results = std::conditional_t<kHasCodes, CodeResults, FloatResults>;
  using Sums = std::array<std::array<hn::Vec<Tag>, kPixels>, kRows>;

  void Compute(const Node& node, const Results& results) {
    const auto& [rows, columns] = window_;
    const auto compute_rows = IsSquare(3, 1)   ? &Depthwise::ComputeRows<3, 1>
                              : IsSquare(3, 2) ? &Depthwise::ComputeRows<3, 2>
                              : IsSquare(5, 1) ? &Depthwise::ComputeRows<5, 1>
                              : IsSquare(5, 2) ? &Depthwise::ComputeRows<5, 2>
                                               : &Depthwise::ComputeRows<0, 0>;
    const int64_t row_size = std::ssize(padding_);
    for (int64_t item = 0; item < node.output().shape[0]; ++item) {
      const Stored* image =
          node.input(0).as<Stored>() + item * rows.input * row_size;
      for (int y = 0; y < rows.output; y += kRows) {
        for (int r = 0; r < kRows; ++r) {
          for (int i = 0; i < rows.filter; ++i) {
            const int row = rows.Source(y + r, i);
            lines_[r * rows.filter + i] =
                rows.Contains(row) ? image + row * row_size : padding_.data();
          }
        }
        (this->*compute_rows)((item * rows.output + y) * columns.output,
                              rows.output - y, results);
      }
    }
  }

  int64_t vectors() const { return (channels_ + kLanes - 1) / kLanes; }

  bool IsSquare(int filter, int stride) const {
    const auto fits = [=](const WindowAxis& axis) {
      return axis.filter == filter && axis.stride == stride &&
             axis.dilation == 1;
    };
    return fits(window_.rows) && fits(window_.columns);
  }

  static HWY_INLINE hn::Vec<Tag> Load(const Stored* from, int32_t zero_point) {
    if constexpr (kHasCodes) {
      const hn::RebindToSigned<Tag> ints;
      const auto codes =
          hn::PromoteTo(ints, hn::LoadU(hn::Rebind<int8_t, Tag>(), from));
      return hn::ConvertTo(Tag(), hn::Sub(codes, hn::Set(ints, zero_point)));
    } else {
      return hn::LoadU(Tag(), from);
    }
  }

  // Both of these go column by column, as XNNPACK sums: a hybrid layer that
  // follows turns a difference in the last bit into a whole step.

  HWY_INLINE void AddAnyTaps(int x, int64_t channel, const float* weights,
                             Sums& sums) const {
    const auto& [rows, columns] = window_;
#pragma GCC unroll kPixels
    for (int p = 0; p < kPixels; ++p) {
      for (int j = 0; j < columns.filter && x + p < columns.output; ++j) {
        const int column = columns.Source(x + p, j);
        if (!columns.Contains(column)) continue;
        for (int64_t i = 0; i < rows.filter; ++i) {
          const auto weight =
              hn::Load(Tag(), weights + (i * columns.filter + j) * kLanes);
#pragma GCC unroll kRows
          for (int r = 0; r < kRows; ++r) {
            sums[r][p] = hn::MulAdd(Load(lines_[int64_t{r} * rows.filter + i] +
                                             column * channels_ + channel,
                                         zero_point_),
                                    weight, sums[r][p]);
          }
        }
      }
    }
  }

  // Loads each input once, for all the results that read it.
  template <int kFilter, int kStride>
  HWY_INLINE void AddSquareTaps(int x, int64_t channel, const float* weights,
                                Sums& sums) const {
    const int first = window_.columns.Source(x, 0);
    const Stored* const* lines = lines_.data();
#pragma GCC unroll 16
    for (int k = 0; k < (kPixels - 1) * kStride + kFilter; ++k) {
      if (HWY_UNLIKELY(!window_.columns.Contains(first + k))) continue;
      const int64_t offset = (first + k) * channels_ + channel;
      std::array<hn::Vec<Tag>, kFilter + kStride> inputs;
#pragma GCC unroll 8
      for (int i = 0; i < kFilter + kStride; ++i) {
        inputs[i] =
            Load(lines[i < kStride ? i : kFilter + i - kStride] + offset,
                 zero_point_);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kFilter; ++i) {
#pragma GCC unroll kPixels
        for (int p = 0; p < kPixels; ++p) {
          const int j = k - p * kStride;
          if (j < 0 || j >= kFilter) continue;
          const auto weight =
              hn::Load(Tag(), weights + (i * kFilter + j) * kLanes);
          sums[0][p] = hn::MulAdd(inputs[i], weight, sums[0][p]);
          sums[1][p] = hn::MulAdd(inputs[i + kStride], weight, sums[1][p]);
        }
      }
    }
  }

  template <int kFilter, int kStride>
  void ComputeRows(int64_t first_pixel, int height,
                   const Results results) const {
    const int width = window_.columns.output;
    for (int x = 0; x < width; x += kPixels) {
      for (int64_t vector = 0; vector < vectors(); ++vector) {
        const int64_t channel = FirstChannel(vector, kLanes, channels_);
        const float* weights = weights_ + vector * taps_ * kLanes;
        const auto bias = hn::LoadU(Tag(), &bias_[channel]);
        Sums sums = {{{bias, bias, bias, bias}, {bias, bias, bias, bias}}};
        if constexpr (kFilter == 0) {
          AddAnyTaps(x, channel, weights, sums);
        } else {
          AddSquareTaps<kFilter, kStride>(x, channel, weights, sums);
        }
#pragma GCC unroll kPixels
        for (int p = 0; p < kPixels; ++p) {
          if (x + p >= width) break;
          results.Store(Tag(), sums[0][p], first_pixel + x + p, channel);
          if (height > 1)
            results.Store(Tag(), sums[1][p], first_pixel + width + x + p,
                          channel);
        }
        // The first stands in for those past the edges.
        constexpr int kTile = kRows * kPixels;
        std::array<hn::Vec<Tag>, kTile> stored;
#pragma GCC unroll 8
        for (int i = 0; i < kTile; ++i) {
          const int r = i / kPixels;
          const int p = i % kPixels;
          stored[i] = r < height && x + p < width ? sums[r][p] : sums[0][0];
        }
        WidenExtremes(Tag(), results, channel, stored);
      }
    }
  }

  Window window_;
  int64_t channels_;
  int64_t taps_;
  Finish finish_;
  std::vector<float> bias_;
  int32_t zero_point_;
  const float* weights_;              // By vector, then by tap.
  std::vector<Stored> padding_;       // A row above or below the image.
  std::vector<const Stored*> lines_;  // The rows under the filter, by result.
};

template <typename Stored, typename Finish>
Kernel Make(const Node& node, const Finish& finish, Workspace& workspace) {
  const int channels = node.output().shape[3];
  if (channels != node.input(0).shape[3] || !HasConstantWeights(node)) {
    return {};
  }
  return WithWidestVectors(channels, [&]<typename Tag>(Tag) HWY_ATTR {
    return Depthwise<Tag, Stored, Finish>(node, finish, workspace.constants);
  });
}

Kernel FloatDepthwise(const Node& node, Workspace& workspace) {
  return Make<float>(node, *FusedClamp(node.attributes()), workspace);
}

Kernel Int8Depthwise(const Node& node, const Rescaling& rescaling,
                     Workspace& workspace) {
  return Make<int8_t>(node, rescaling, workspace);
}

}  // namespace
}  // namespace qcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast::cpu {
namespace {

HWY_EXPORT(FloatDepthwise);
HWY_EXPORT(Int8Depthwise);

}  // namespace

Kernel PrepareDepthwise(const Node& node, Workspace& workspace) {
  return HWY_DYNAMIC_DISPATCH(FloatDepthwise)(node, workspace);
}

Kernel PrepareInt8Depthwise(const Node& node, const Rescaling& rescaling,
                            Workspace& workspace) {
  return HWY_DYNAMIC_DISPATCH(Int8Depthwise)(node, rescaling, workspace);
}

}  // namespace qcast::cpu
#endif  // HWY_ONCE
