// Convolutions where oneDNN is slow or inexact: small ones, and
// those of int8 codes, whose sums it saturates on processors without VNNI.

#include <array>
#include <cstring>
#include <type_traits>
#include <vector>

#include "ir/geometry.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/direct.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h.
#include "kernels/cpu/layers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::cpu::HWY_NAMESPACE {
namespace {

// Sums products of floats.
template <typename FloatTag>
struct RealMath {
  using Stored = float;
  using Factor = float;
  using Finish = Range;
  using SumTag = FloatTag;
  using FactorTag = FloatTag;
  using Sums = hn::Vec<SumTag>;

  static HWY_INLINE Sums Broadcast(const float* factor) {
    return hn::Set(FloatTag(), *factor);
  }
  static HWY_INLINE Sums MulAdd(Sums a, Sums b, Sums sums) {
    return hn::MulAdd(a, b, sums);
  }
  static HWY_INLINE Sums ToFloats(Sums sums) { return sums; }
};

// Sums products of codes, widened to 16 bits, two at a time in each lane.
template <typename FloatTag>
struct WholeMath {
  using Stored = int8_t;
  using Factor = int16_t;
  using Finish = Rescaling;
  using SumTag = hn::RebindToSigned<FloatTag>;
  using FactorTag = hn::Repartition<int16_t, SumTag>;
  using Sums = hn::Vec<SumTag>;
  using Factors = hn::Vec<FactorTag>;

  static HWY_INLINE Factors Broadcast(const int16_t* factors) {
    int32_t pair = 0;
    std::memcpy(&pair, factors, sizeof(pair));
    return hn::BitCast(FactorTag(), hn::Set(SumTag(), pair));
  }
  static HWY_INLINE Sums MulAdd(Factors a, Factors b, Sums sums) {
    Sums unused = hn::Zero(SumTag());
    return hn::ReorderWidenMulAccumulate(SumTag(), a, b, sums, unused);
  }
  static HWY_INLINE auto ToFloats(Sums sums) {
    return hn::ConvertTo(FloatTag(), sums);
  }
};

// Without groups, each output is the product of its weights with a few runs of
// neighbouring values in the padded image.
struct Geometry {
  explicit Geometry(const Node& node)
      : channels(node.input(1).shape.back()),
        outputs(node.input(1).shape[0]),
        pixels(node.output().size() / outputs) {
    if (node.op->code == OpCode::CONV_2D) {
      window = *ConvolutionWindow(node);
    } else {
      window = {{.input = 1, .output = 1}, {.input = 1, .output = 1}};
    }
    const auto& [rows, columns] = window;
    row_size =
        (columns.pad_before + columns.input + columns.pad_after()) * channels;
    image_size = (rows.pad_before + rows.input + rows.pad_after()) * row_size;
    const int joined = columns.dilation == 1 ? columns.filter : 1;
    run_length = joined * channels;
    for (int64_t i = 0; i < rows.filter; ++i) {
      for (int64_t j = 0; j < columns.filter; j += joined) {
        runs.push_back(i * rows.dilation * row_size +
                       j * columns.dilation * channels);
      }
    }
  }

  int64_t images() const {
    return pixels / window.rows.output / window.columns.output;
  }
  bool is_padded() const {
    return image_size != channels * window.rows.input * window.columns.input;
  }

  int64_t channels;
  int64_t outputs;
  int64_t pixels;  // Of the output.
  Window window;
  int64_t row_size;
  int64_t image_size;
  int64_t run_length;
  std::vector<int64_t> runs;  // From the start of a pixel's first.
};

void CopyAsFactors(const float* values, int64_t count, const Operand& /*input*/,
                   float* factors) {
  std::copy_n(values, count, factors);
}

[[maybe_unused]] void CopyAsFactors(const int8_t* codes, int64_t count,
                                    const Operand& input, int16_t* factors) {
  const auto zero = static_cast<int16_t>(input.quantization->zero_point());
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    factors[i] = static_cast<int16_t>(codes[i] - zero);
  }
}

template <typename Tag, template <typename> class MathOn>
class Direct {
 public:
  using Math = MathOn<Tag>;

  Direct(const Node& node, typename Math::Finish finish, Workspace& workspace)
      : layer_(node),
        steps_((layer_.run_length + kPerLane - 1) / kPerLane),
        finish_(std::move(finish)),
        bias_(BiasOf<Sum, Sum>(node)),
        scratch_(&workspace.scratch[0]) {
    const auto* stored = node.input(1).as<Stored>();
    weights_ = static_cast<const Factor*>(workspace.constants.Get(
        stored,
        absl::StrCat("panels ", kLanes, " ", kPerLane, " ", layer_.outputs, " ",
                     layer_.run_length),
        vectors() * vector_size() * sizeof(Factor),
        [&](void* to) { Pack(stored, static_cast<Factor*>(to)); }));
  }

  absl::Status operator()(const Node& node) const {
    const Factor* image = PaddedInput(node.input(0));
    const auto results = ResultsOf(node, finish_);
    const auto& [rows, columns] = layer_.window;
    Band band;
    int x = 0;
    int y = 0;
    for (band.first = 0; band.first < layer_.pixels; band.first += kBand) {
      band.size = std::min(kBand, layer_.pixels - band.first);
      for (int64_t i = 0; i < band.size; ++i) {
        band.starts[i] = image + layer_.row_size * y * rows.stride +
                         layer_.channels * x * columns.stride;
        if (++x < columns.output) continue;
        x = 0;
        if (++y < rows.output) continue;
        y = 0;
        image += layer_.image_size;
      }
      for (int64_t vector = 0; vector < vectors(); vector += kPanel) {
        ComputePanel<kPanel>(band, vector, results);
      }
    }
    return absl::OkStatus();
  }

 private:
  using Stored = typename Math::Stored;
  using Factor = typename Math::Factor;
  using Sum = hn::TFromD<typename Math::SumTag>;

  static constexpr int64_t kLanes = hn::MaxLanes(Tag());
  static constexpr int64_t kPerLane = std::is_same_v<Sum, Factor> ? 1 : 2;
  // So many vectors of outputs, for six pixels, fill the registers.
  static constexpr int kPanel = kLanes == 16 ? 4 : 2;
  // So many pixels take each panel of weights while it is in cache.
  static constexpr int64_t kBand = 96;

  struct Band {
    int64_t first;
    int64_t size;
    std::array<const Factor*, kBand> starts;
  };

  int64_t vectors() const { return (layer_.outputs + kLanes - 1) / kLanes; }
  int64_t vector_size() const {
    return std::ssize(layer_.runs) * steps_ * kLanes * kPerLane;
  }

  // By panel, then by step along the runs, then by output.
  void Pack(const Stored* stored, Factor* to) const {
    const int64_t length = layer_.run_length;
    const int64_t depth = std::ssize(layer_.runs) * length;
    for (int64_t panel = 0; panel < vectors(); panel += kPanel) {
      const int64_t end = std::min(panel + kPanel, vectors());
      for (int64_t run = 0; run < depth; run += length) {
        for (int64_t k = 0; k < length; k += kPerLane) {
          for (int64_t vector = panel; vector < end; ++vector) {
            const Stored* from =
                stored + FirstChannel(vector, kLanes, layer_.outputs) * depth;
            for (int64_t lane = 0; lane < kLanes; ++lane, from += depth) {
              for (int64_t i = k; i < k + kPerLane; ++i) {
                *to++ = i < length ? from[run + i] : 0;
              }
            }
          }
        }
      }
    }
  }

  const Factor* PaddedInput(const Operand& input) const {
    const auto* from = input.as<Stored>();
    if constexpr (std::is_same_v<Stored, Factor>) {
      if (!layer_.is_padded()) return from;
    }
    // A run of odd length reads one more, and weighs it with zero.
    const int64_t size = layer_.images() * layer_.image_size + 1;
    auto* const padded = scratch_->Reserve<Factor>(size);
    const auto& [rows, columns] = layer_.window;
    const int64_t length =
        layer_.is_padded() ? columns.input * layer_.channels : input.size();
    Factor* filled = padded;
    for (int64_t row = 0; row < input.size() / length; ++row) {
      Factor* to = padded + row / rows.input * layer_.image_size +
                   (row % rows.input + rows.pad_before) * layer_.row_size +
                   columns.pad_before * layer_.channels;
      std::fill(filled, to, 0);
      CopyAsFactors(from + row * length, length, input, to);
      filled = to + length;
    }
    std::fill(filled, padded + size, 0);
    return padded;
  }

  template <int kVectors, typename Results>
  void ComputePanel(const Band& band, int64_t vector,
                    const Results& results) const {
    if constexpr (kVectors > 1) {
      if (vector + kVectors > vectors()) {
        return ComputePanel<kVectors - 1>(band, vector, results);
      }
    }
    // Eight sums keep the multipliers busy.
    constexpr int kRows = kVectors == 1 ? 8 : 6;
    int64_t row = 0;
    for (; row + kRows / 2 < band.size; row += kRows) {
      ComputeTile<kRows, kVectors>(band, row, vector, results);
    }
    if (row < band.size) {
      ComputeTile<kRows / 2, kVectors>(band, row, vector, results);
    }
  }

  // Rows past the band's end repeat its last.
  template <int kRows, int kVectors, typename Results>
  HWY_NOINLINE void ComputeTile(const Band& band, int64_t row, int64_t vector,
                                const Results results) const {
    std::array<int64_t, kVectors> channels;
    std::array<std::array<typename Math::Sums, kVectors>, kRows> sums;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      channels[v] = FirstChannel(vector + v, kLanes, layer_.outputs);
      const auto bias = hn::LoadU(typename Math::SumTag(), &bias_[channels[v]]);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
    }
    const int64_t last = band.size - 1;
    std::array<const Factor*, kRows> starts;
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      starts[r] = band.starts[std::min(row + r, last)];
    }
    const Factor* weights = weights_ + vector * vector_size();
    // Each of the first tiles fetches a part of the next panel from memory.
    const int64_t size = kVectors * vector_size();
    const Factor* ahead =
        weights + size + row / kRows % kVectors * vector_size();
    if (ahead >= weights_ + vectors() * vector_size()) ahead = weights;
    for (const int64_t run : layer_.runs) {
      int64_t k = run;
      const int64_t end = run + steps_ * kPerLane;
      do {
        __builtin_prefetch(ahead, /*rw=*/0, /*locality=*/2);
        ahead += kLanes * kPerLane;
        std::array<hn::Vec<typename Math::FactorTag>, kVectors> factors;
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v, weights += kLanes * kPerLane) {
          factors[v] = hn::Load(typename Math::FactorTag(), weights);
        }
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) {
          const auto input = Math::Broadcast(starts[r] + k);
#pragma GCC unroll 8
          for (int v = 0; v < kVectors; ++v) {
            sums[r][v] = Math::MulAdd(input, factors[v], sums[r][v]);
          }
        }
        k += kPerLane;
      } while (k < end);
    }
    const int64_t first = band.first;
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        results.Store(Tag(), Math::ToFloats(sums[r][v]),
                      first + std::min(row + r, last), channels[v]);
      }
    }
  }

  Geometry layer_;
  int64_t steps_;  // Along a run.
  typename Math::Finish finish_;
  std::vector<Sum> bias_;
  Block* scratch_;
  const Factor* weights_;
};

template <template <typename> class Math, typename Finish>
Kernel Make(const Node& node, const Finish& finish, Workspace& workspace) {
  const Shape& weights = node.input(1).shape;
  const bool has_groups =
      node.op->code == OpCode::CONV_2D && weights[3] != node.input(0).shape[3];
  if (has_groups || !HasConstantWeights(node)) return {};
  return WithWidestVectors(weights[0], [&]<typename Tag>(Tag) HWY_ATTR {
    return Direct<Tag, Math>(node, finish, workspace);
  });
}

Kernel FloatDirect(const Node& node, Workspace& workspace) {
  // Below this, the call into oneDNN shows. Above, it is at the core's peak,
  // but for filters of several taps without AVX-512.
  constexpr int64_t kMostMacs = 1 << 21;
  const Operand& weights = node.input(1);
  const int64_t pixels = node.output().size() / weights.shape[0];
  const bool has_taps =
      weights.size() > int64_t{weights.shape[0]} * weights.shape.back();
  const bool pays = pixels * weights.size() <= kMostMacs ||
                    (has_taps && hn::Lanes(Floats()) < 16);
  if (pixels < 3 || !pays) return {};
  return Make<RealMath>(node, *FusedClamp(node.attributes()), workspace);
}

// Only x86 adds the two products of a lane in that lane.
Kernel Int8Direct([[maybe_unused]] const Node& node,
                  [[maybe_unused]] const Rescaling& rescaling,
                  [[maybe_unused]] Workspace& workspace) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return Make<WholeMath>(node, rescaling, workspace);
#else
  return {};
#endif
}

}  // namespace
}  // namespace qcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast::cpu {
namespace {

HWY_EXPORT(FloatDirect);
HWY_EXPORT(Int8Direct);

}  // namespace

Kernel PrepareDirect(const Node& node, Workspace& workspace) {
  return HWY_DYNAMIC_DISPATCH(FloatDirect)(node, workspace);
}

Kernel PrepareInt8Direct(const Node& node, const Rescaling& rescaling,
                         Workspace& workspace) {
  return HWY_DYNAMIC_DISPATCH(Int8Direct)(node, rescaling, workspace);
}

}  // namespace qcast::cpu
#endif  // HWY_ONCE
