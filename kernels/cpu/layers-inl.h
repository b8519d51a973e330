// What the convolutions share: vectors along the output channels, and what
// becomes of their sums. Highway includes this once for each instruction set.

#if defined(QCAST_KERNELS_CPU_LAYERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef QCAST_KERNELS_CPU_LAYERS_INL_H_
#undef QCAST_KERNELS_CPU_LAYERS_INL_H_
#else
#define QCAST_KERNELS_CPU_LAYERS_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::cpu::HWY_NAMESPACE {

// Returns make(tag) for the widest vectors that the channels fill. Fewer than
// four channels get no kernel.
template <typename Make>
Kernel WithWidestVectors(int64_t channels, const Make& make) {
  constexpr size_t kWidest = hn::MaxLanes(Floats());
  if (channels >= int64_t{kWidest}) return make(Floats());
  if constexpr (kWidest > 8) {
    if (channels >= 8) return make(hn::CappedTag<float, 8>());
  }
  if constexpr (kWidest > 4) {
    if (channels >= 4) return make(hn::CappedTag<float, 4>());
  }
  return {};
}

// The first channel of a vector. The last overlaps the one before it.
inline int64_t FirstChannel(int64_t vector, int64_t lanes, int64_t channels) {
  return std::min(vector * lanes, channels - lanes);
}

// Stores sums of real values, after a fused activation.
struct FloatResults {
  template <typename Tag, typename Vector>
  HWY_INLINE void Store(Tag d, Vector sums, int64_t pixel,
                        int64_t channel) const {
    hn::StoreU(Clamp(d, sums, clamp), d, values + pixel * channels + channel);
  }

  float* values;
  int64_t channels;
  Range clamp;
  float* extremes;  // Null, or a row of the least sums and one of the greatest.
};

// Stores sums of steps as int8 codes.
struct CodeResults {
  template <typename Tag, typename Vector>
  HWY_INLINE void Store(Tag d, Vector sums, int64_t pixel,
                        int64_t channel) const {
    const hn::RebindToSigned<Tag> ints;
    const hn::Rebind<int8_t, Tag> bytes;
    const auto scaled = hn::Mul(sums, hn::LoadU(d, factors + channel));
    // Floats of this size are whole numbers, so adding it rounds, and the sum's
    // bits count steps.
    const auto whole = hn::Set(d, 0x1.8p23F);
    const auto code =
        hn::Sub(hn::BitCast(ints, hn::Add(Clamp(d, scaled, steps), whole)),
                hn::Sub(hn::BitCast(ints, whole), hn::Set(ints, zero_point)));
    hn::StoreU(hn::DemoteTo(bytes, code), bytes,
               codes + pixel * channels + channel);
  }

  int8_t* codes;
  int64_t channels;
  const float* factors;
  Range steps;
  int32_t zero_point;
};

// Widens the results' extremes, if they keep any, to sums of the same channels.
template <typename Tag, typename Results, typename Vector, size_t kCount>
HWY_INLINE void WidenExtremes(Tag d, const Results& results, int64_t channel,
                              const std::array<Vector, kCount> sums) {
  if constexpr (std::is_same_v<Results, FloatResults>) {
    if (results.extremes == nullptr) return;
    float* lows = results.extremes + channel;
    float* highs = lows + results.channels;
    Vector low = hn::LoadU(d, lows);
    Vector high = hn::LoadU(d, highs);
    // The second operand stays if the first is NaN.
#pragma GCC unroll 8
    for (size_t i = 0; i < kCount; ++i) {
      low = hn::Min(sums[i], low);
      high = hn::Max(sums[i], high);
    }
    hn::StoreU(low, d, lows);
    hn::StoreU(high, d, highs);
  }
}

inline FloatResults ResultsOf(const Node& node, const Range& clamp) {
  return {node.output().as<float>(), node.output().shape.back(), clamp};
}

inline CodeResults ResultsOf(const Node& node, const Rescaling& rescaling) {
  const Operand& output = node.output();
  return {output.as<int8_t>(), output.shape.back(), rescaling.factors.data(),
          rescaling.steps,
          static_cast<int32_t>(output.quantization->zero_point())};
}

// Calls compute(results), which calls WidenExtremes for all that it stores.
template <typename Compute>
void ComputeResults(const Node& node, const Range& clamp,
                    const Compute& compute) {
  FloatResults results = ResultsOf(node, clamp);
  if (node.extremes == nullptr) return compute(results);
  std::vector<float>& extremes = *node.extremes;
  extremes.resize(results.channels, Range::kInfinity);
  extremes.resize(2 * results.channels, -Range::kInfinity);
  results.extremes = extremes.data();
  compute(results);
  // A channel of NaNs, or one with a sentinel, needs a closer look.
  bool is_plain = true;
  for (float& sum : extremes) {
    is_plain &= std::abs(sum) < Range::kSentinel;
    sum = clamp.Clamp(sum);
  }
  if (!is_plain) extremes.clear();
}

template <typename Compute>
void ComputeResults(const Node& node, const Rescaling& rescaling,
                    const Compute& compute) {
  compute(ResultsOf(node, rescaling));
}

// A constant bias, or zeros.
template <typename Stored, typename Sum>
std::vector<Sum> BiasOf(const Node& node) {
  std::vector<Sum> bias(node.output().shape.back());
  if (node.has_input(2)) {
    std::copy_n(node.input(2).as<Stored>(), bias.size(), bias.begin());
  }
  return bias;
}

inline bool HasConstantWeights(const Node& node) {
  return node.input(1).is_constant &&
         (!node.has_input(2) || node.input(2).is_constant);
}

}  // namespace qcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QCAST_KERNELS_CPU_LAYERS_INL_H_
