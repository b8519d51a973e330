// The fixed-point arithmetic of LiteRT's integer kernels, to the last bit.
//
// A Qm.n number is an integer that stands for itself times 2^-n, and has m bits
// before the point. Where LiteRT lets 32 bits overflow, these wrap as it does.

#ifndef QCAST_QUANT_FIXED_POINT_H_
#define QCAST_QUANT_FIXED_POINT_H_

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/status.h"

namespace qcast::fixed_point {

template <typename T>
constexpr T Saturate(int64_t value) {
  return static_cast<T>(std::clamp<int64_t>(
      value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

// The product of two Q0 numbers, with ties upward. Only -1 * -1 saturates.
template <typename T>
constexpr T Multiply(T a, T b) {
  constexpr int kBits = std::numeric_limits<T>::digits;
  return Saturate<T>((int64_t{a} * b + (int64_t{1} << (kBits - 1))) >> kBits);
}

// value / 2^bits with ties away from zero, for 0 to 62 bits.
constexpr int64_t ShiftRight(int64_t value, int bits) {
  if (bits == 0) return value;
  return (value + (int64_t{1} << (bits - 1)) - (value < 0 ? 1 : 0)) >> bits;
}

// A real factor as fraction * 2^(exponent - 31).
struct Multiplier {
  // Refuses a factor of 2^31 or more. One below 2^-32 becomes zero.
  static absl::StatusOr<Multiplier> Of(double real);

  // Rounds twice, after the fraction and after the shift.
  int32_t Apply(int32_t value) const {
    const auto shifted = static_cast<int32_t>(static_cast<uint64_t>(value)
                                              << std::clamp(exponent, 0, 32));
    return static_cast<int32_t>(
        ShiftRight(Multiply(shifted, fraction), std::clamp(-exponent, 0, 62)));
  }

  // For 64-bit sums. Rounds once, but uses only ShortFraction().
  int32_t ApplyWide(int64_t value) const;

  // The fraction in Q0.15.
  int16_t ShortFraction() const {
    return Saturate<int16_t>((int64_t{fraction} + (1 << 15)) >> 16);
  }

  Multiplier Shifted(int bits) const { return {fraction, exponent + bits}; }

  bool operator==(const Multiplier&) const = default;

  int32_t fraction = 0;
  int exponent = 0;
};

// 1 / value and 1 / sqrt(value), for a positive whole number.
Multiplier Reciprocal(int32_t value);
Multiplier ReciprocalRoot(int32_t value);

// From Q5.26 at or below zero to Q0.31.
int32_t Exp(int32_t value);

// From Q12.19 at or above one to Q5.26.
int32_t Log(int32_t value);

// From Q3.12, or from a number with 0 to 6 bits before the point, to Q0.15.
int16_t Logistic(int16_t value);
int16_t Tanh(int16_t value, int integer_bits);

}  // namespace qcast::fixed_point

#endif  // QCAST_QUANT_FIXED_POINT_H_
