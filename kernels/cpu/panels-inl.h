// The inner loop of a convolution: a few pixels times a panel of weights.
// Highway includes this once for each instruction set.

#if defined(QCAST_KERNELS_CPU_PANELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef QCAST_KERNELS_CPU_PANELS_INL_H_
#undef QCAST_KERNELS_CPU_PANELS_INL_H_
#else
#define QCAST_KERNELS_CPU_PANELS_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "kernels/cpu/layers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::cpu::HWY_NAMESPACE {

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

// Sums products of codes, widened to 16 bits.
template <typename FloatTag>
struct WholeMath {
  using Stored = int8_t;
  using Factor = int16_t;
  using Finish = Rescaling;
  using SumTag = hn::RebindToSigned<FloatTag>;
  using Sums = hn::Vec<SumTag>;

#if HWY_ARCH_ARM_A64
  using FactorTag = hn::Rebind<int16_t, SumTag>;
  using Factors = hn::Vec<FactorTag>;

  static HWY_INLINE Factors Broadcast(const int16_t* factor) {
    return hn::Set(FactorTag(), *factor);
  }
  static HWY_INLINE Sums MulAdd(Factors a, Factors b, Sums sums) {
    return Sums(vmlal_s16(sums.raw, a.raw, b.raw));
  }
#else
  // x86 adds two products in each lane.
  using FactorTag = hn::Repartition<int16_t, SumTag>;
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
#endif
  static HWY_INLINE auto ToFloats(Sums sums) {
    return hn::ConvertTo(FloatTag(), sums);
  }
};

// Weights for which each output reads a few runs of neighbouring values. They
// are packed by panel of outputs, then by step along the runs, then by output.
template <typename Tag, template <typename> class MathOn>
class Panels {
 public:
  using Math = MathOn<Tag>;
  using Stored = typename Math::Stored;
  using Factor = typename Math::Factor;
  using Sum = hn::TFromD<typename Math::SumTag>;

  static constexpr int64_t kLanes = hn::MaxLanes(Tag());
  static constexpr int64_t kPerLane =
      hn::MaxLanes(typename Math::FactorTag()) / kLanes;
  // So many vectors of outputs, for six pixels, fill the registers.
  static constexpr int kPanel = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
  // So many pixels take each panel while it is in cache.
  static constexpr int64_t kBand = 96;

  struct Band {
    int64_t first;  // Among the results' pixels.
    int64_t size;
    std::array<const Factor*, kBand> starts;
    std::span<const int64_t> runs;  // From a pixel's start.
  };

  Panels(int64_t outputs, int64_t runs, int64_t run_length)
      : outputs_(outputs),
        runs_(runs),
        run_length_(run_length),
        vector_size_(runs * ((run_length + kPerLane - 1) / kPerLane) * kLanes *
                     kPerLane) {}

  int64_t vectors() const { return (outputs_ + kLanes - 1) / kLanes; }
  // In factors. Prefetching looks so far past the end.
  int64_t size() const { return vectors() * vector_size_; }
  int64_t spare() const { return kPanel * vector_size_; }

  // Calls visit(offset, size) for each panel.
  template <typename Visit>
  HWY_INLINE void ForEachPanel(const Visit& visit) const {
    for (int64_t start = 0; start < size(); start += spare()) {
      visit(start, std::min(spare(), size() - start));
    }
  }

  // From a row of weights for each output.
  void Pack(const Stored* stored, Factor* to) const {
    const int64_t length = run_length_;
    const int64_t depth = runs_ * length;
    for (int64_t panel = 0; panel < vectors(); panel += kPanel) {
      const int64_t end = std::min(panel + kPanel, vectors());
      for (int64_t run = 0; run < depth; run += length) {
        for (int64_t k = 0; k < length; k += kPerLane) {
          for (int64_t vector = panel; vector < end; ++vector) {
            const Stored* from =
                stored + FirstChannel(vector, kLanes, outputs_) * depth;
#pragma GCC unroll 4
            for (int64_t lane = 0; lane < kLanes; ++lane, from += depth) {
              for (int64_t i = 0; i < kPerLane; ++i) {
                *to++ = i == 0 || k + i < length ? from[run + k + i] : 0;
              }
            }
          }
        }
      }
    }
  }

  template <typename Results>
  void Multiply(const Band& band, const Factor* packed, const Sum* bias,
                const Results& results) const {
    for (int64_t vector = 0; vector < vectors(); vector += kPanel) {
      MultiplyPanel<kPanel>(
          band, {vector, packed + vector * vector_size_, bias}, results);
    }
  }

 private:
  static constexpr int kFewRows = 4;  // Of a short tile.

  struct Panel {
    int64_t vector;  // Its first.
    const Factor* weights;
    const Sum* bias;
  };

  template <int kVectors, typename Results>
  void MultiplyPanel(const Band& band, const Panel& panel,
                     const Results& results) const {
    if constexpr (kVectors > 1) {
      if (panel.vector + kVectors > vectors()) {
        return MultiplyPanel<kVectors - 1>(band, panel, results);
      }
    }
    // Eight sums keep the multipliers busy.
    constexpr int kRows = kVectors == 1 ? 8 : 6;
    int64_t whole = band.size / kRows * kRows;
    // The last eight rows then fill two short tiles.
    if (whole > 0 && kRows == 6 && band.size % kRows == 2) whole -= kRows;
    MultiplyTiles<kRows, kVectors>(band, 0, whole, panel, results);
    if (whole < band.size) {
      MultiplyTiles<kFewRows, kVectors>(band, whole, band.size, panel, results);
    }
  }

  // Of a short tile, rows past the end repeat the last.
  template <int kRows, int kVectors, typename Results>
  HWY_NOINLINE void MultiplyTiles(const Band& band, int64_t first, int64_t end,
                                  const Panel panel,
                                  const Results results) const {
    std::array<int64_t, kVectors> channels;
    for (int v = 0; v < kVectors; ++v) {
      channels[v] = FirstChannel(panel.vector + v, kLanes, outputs_);
    }
    const int64_t first_pixel = band.first;
    const std::span<const int64_t> runs = band.runs;
    const int64_t run_length = run_length_;
    const int64_t vector_size = vector_size_;
    for (int64_t row = first, part = 0; row < end; row += kRows, ++part) {
      const auto row_at = [=](int r) {
        return kRows > kFewRows ? row + r : std::min(row + r, end - 1);
      };
      std::array<std::array<typename Math::Sums, kVectors>, kRows> sums;
      std::array<const Factor*, kRows> starts;
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        starts[r] = band.starts[row_at(r)];
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] =
              hn::LoadU(typename Math::SumTag(), panel.bias + channels[v]);
        }
      }
      const Factor* weights = panel.weights;
      // Each of the first tiles fetches a part of the next panel from memory.
      const Factor* ahead =
          weights + (kVectors + part % kVectors) * vector_size;
      for (const int64_t run : runs) {
        int64_t k = run;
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
        } while (k < run + run_length);
      }
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          results.Store(Tag(), Math::ToFloats(sums[r][v]),
                        first_pixel + row_at(r), channels[v]);
        }
      }
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        std::array<typename Math::Sums, kRows> column;
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) column[r] = sums[r][v];
        WidenExtremes(Tag(), results, channels[v], column);
      }
    }
  }

  int64_t outputs_;
  int64_t runs_;
  int64_t run_length_;
  int64_t vector_size_;  // The factors for one vector of outputs.
};

}  // namespace qcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QCAST_KERNELS_CPU_PANELS_INL_H_
