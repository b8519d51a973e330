// IEEE half precision and bfloat16, as bit patterns.

#ifndef QCAST_QUANT_FLOAT16_H_
#define QCAST_QUANT_FLOAT16_H_

#include <bit>
#include <cstdint>

namespace qcast {

// Rounds to nearest, ties to even. Finite values saturate at +-65504.
uint16_t ToFloat16(float value);
float FromFloat16(uint16_t bits);

inline float FromBfloat16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

}  // namespace qcast

#endif  // QCAST_QUANT_FLOAT16_H_
