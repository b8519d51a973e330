// What a user asks for an operator. The planner makes of it what LiteRT runs.

#ifndef QCAST_REWRITE_TREATMENT_H_
#define QCAST_REWRITE_TREATMENT_H_

#include <cstdint>

#include "quant/types.h"

namespace qcast {

enum class Mode {
  kStatic,      // Integer weights and activations.
  kDynamic,     // Integer weights; activations are quantized on each call.
  kWeightOnly,  // Integer weights in the file, float arithmetic.
  kFloat16,     // Half-precision weights in the file, float arithmetic.
};

enum class Granularity { kAxis, kTensor };

struct WeightFormat {
  // XNNPACK takes only multiples, and LiteRT's own kernel is 200 times slower.
  static constexpr int kLeastBlock = 32;

  bool operator==(const WeightFormat&) const = default;

  int bits = 8;  // 8, 4 or 2.
  Granularity granularity = Granularity::kAxis;
  int block = 0;  // Below 8 bits: a scale for so many weights of a row.
  bool is_symmetric = true;  // Only weight-only mode can do without.
};

struct Treatment {
  Mode mode = Mode::kStatic;
  StorageType activations = StorageType::Int8();  // In static mode.
  WeightFormat weights;
  int64_t min_weight_elements = 0;  // Smaller layers stay float.
};

constexpr Mode kModes[] = {Mode::kStatic, Mode::kDynamic, Mode::kWeightOnly,
                           Mode::kFloat16};

inline const char* ToString(Mode mode) {
  switch (mode) {
    case Mode::kStatic:
      return "static";
    case Mode::kDynamic:
      return "dynamic";
    case Mode::kWeightOnly:
      return "weight-only";
    case Mode::kFloat16:
      break;
  }
  return "fp16";
}

}  // namespace qcast

#endif  // QCAST_REWRITE_TREATMENT_H_
