// Measuring, quantizing and dequantizing dense, row-major arrays.

#ifndef QCAST_QUANT_DENSE_H_
#define QCAST_QUANT_DENSE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "quant/range.h"
#include "quant/types.h"

namespace qcast {

using Dimensions = std::span<const int>;

// An array seen as runs of neighbouring values that belong to one channel.
struct ChannelLayout {
  // Without an axis, the whole array is one run.
  ChannelLayout(Dimensions shape, std::optional<int> axis);

  // Calls visit(offset, channel) for each run.
  template <typename Visit>
  void ForEachRun(const Visit& visit) const {
    for (int64_t i = 0; i < repeats * channels; ++i) {
      visit(i * run, i % channels);
    }
  }

  int64_t repeats = 1;
  int64_t channels = 1;
  int64_t run = 1;
};

struct Extremes {
  Range range;  // Of the values that are neither NaN nor sentinels.
  bool has_nan = false;
  bool has_sentinel = false;
};

Extremes FindExtremes(std::span<const float> values);

// Lowers `lows` and raises `highs` to the extremes of each column of a matrix
// that is as wide as they are. NaNs are passed over. The same pass finds the
// extremes of the whole.
Extremes WidenToColumns(std::span<const float> values, std::span<float> lows,
                        std::span<float> highs);

// None for a type without blocks.
std::vector<float> BlockScales(const UniformType& type);

// These equal UniformType's Quantize and Dequantize on every element. `codes`
// holds an integer for each value, of the fewest whole bytes that fit.
void QuantizeDense(const float* values, Dimensions shape,
                   const UniformType& type, void* codes);
void DequantizeDense(const void* codes, Dimensions shape,
                     const UniformType& type, float* values);

}  // namespace qcast

#endif  // QCAST_QUANT_DENSE_H_
