#include "quant/fixed_point.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>

namespace qcast::fixed_point {
namespace {

// Constants in Q0.31.
constexpr int32_t kThird = 715827883;
constexpr int32_t kRootOfHalf = 1518500250;
constexpr int32_t kExpOfMinusEighth = 1895147668;
// exp(-1/4), exp(-1/2), exp(-1) and so on to exp(-16).
constexpr std::array<int32_t, 7> kExpOfPowers = {
    1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};

// Arithmetic in the 16 or 32 bits of T, on values that are held in 64.
template <typename T>
struct Precision {
  static constexpr int kBits = std::numeric_limits<T>::digits;
  // The nearest that Q0 comes to one.
  static constexpr int64_t kOne = std::numeric_limits<T>::max();

  static int64_t Constant(int32_t value) {
    return ShiftRight(value, 31 - kBits);
  }

  static int64_t Times(int64_t a, int64_t b) {
    return Multiply(static_cast<T>(a), static_cast<T>(b));
  }

  // Taylor's series around -1/8, for Q0 in [-1/4, 0).
  static int64_t ExpNearZero(int64_t value) {
    const int64_t x = value + (int64_t{1} << (kBits - 3));
    const int64_t square = Times(x, x);
    const int64_t higher =
        ShiftRight(Times(square, square), 2) + Times(square, x);
    const int64_t series =
        x + ShiftRight(Times(higher, Constant(kThird)) + square, 1);
    const int64_t centre = Constant(kExpOfMinusEighth);
    return Saturate<T>(centre + Times(centre, series));
  }

  // Each bit of the whole quarters in `value` is one more factor.
  static int64_t Exp(int64_t value, int integer_bits) {
    if (value == 0) return kOne;
    const int64_t quarter = int64_t{1} << (kBits - integer_bits - 2);
    if (value < quarter * 4 * -32) return 0;
    const int64_t rest = (value & (quarter - 1)) - quarter;
    int64_t result = ExpNearZero(rest << integer_bits);
    int64_t quarters = (rest - value) / quarter;
    for (const int32_t factor : kExpOfPowers) {
      if (quarters % 2 == 1) result = Times(result, Constant(factor));
      quarters /= 2;
    }
    return result;
  }

  // 2 / (1 + value) in Q2, for Q0 in [0, 1]. Three steps of Newton's method
  // start from the best straight line, 48/17 - 32/17 x.
  static int64_t TwoOverOnePlus(int64_t value) {
    const int64_t half = (value + kOne + 1) / 2;
    int64_t result = Constant(1515870810) + Times(half, Constant(-1010580540));
    for (int i = 0; i < 3; ++i) {
      const int64_t error = (int64_t{1} << (kBits - 2)) - Times(half, result);
      result += Saturate<T>(4 * Times(result, error));
    }
    return result;
  }

  static T OneOverOnePlus(int64_t value) {
    return Saturate<T>(2 * TwoOverOnePlus(value));
  }
};

using Short = Precision<int16_t>;
using Long = Precision<int32_t>;

int LeadingZeros(int64_t value) {
  return std::countl_zero(static_cast<uint32_t>(value));
}

}  // namespace

absl::StatusOr<Multiplier> Multiplier::Of(double real) {
  int exponent = 0;
  double fraction = std::round(std::ldexp(std::frexp(real, &exponent), 31));
  if (fraction == 0x1p31) {
    fraction /= 2;
    ++exponent;
  }
  QCAST_REQUIRE(std::isfinite(real) && exponent <= 31,
                "its scales call for a factor of ", real,
                ", which 32-bit integers cannot apply");
  if (exponent < -31) return Multiplier();
  return Multiplier{static_cast<int32_t>(fraction), exponent};
}

int32_t Multiplier::ApplyWide(int64_t value) const {
  const __int128_t product = __int128_t{value} * ShortFraction();
  const int bits = 15 - exponent;
  return static_cast<int32_t>(
      bits > 0 ? (product + (int64_t{1} << (bits - 1))) >> bits
               : product << -bits);
}

Multiplier Reciprocal(int32_t value) {
  const int zeros = LeadingZeros(value);
  return {Long::OneOverOnePlus((int64_t{value} << zeros) - Long::kOne - 1),
          zeros - 31};
}

Multiplier ReciprocalRoot(int32_t value) {
  if (value <= 1) return {Long::kOne, 0};
  // Powers of four bring it into [2^27, 2^29).
  const int fours = (LeadingZeros(value) - 3) >> 1;
  const int64_t scaled = fours < 0 ? value >> -2 * fours : value << 2 * fours;
  // Five steps of Newton's method, in Q3.28 and from one.
  const int64_t half = ShiftRight(scaled / 2, 1);
  int64_t root = 1 << 28;
  for (int i = 0; i < 5; ++i) {
    const int64_t cube =
        Saturate<int32_t>(64 * Long::Times(Long::Times(root, root), root));
    root = Saturate<int32_t>(
        8 * (Long::Times(3 << 27, root) - Long::Times(half, cube)));
  }
  const int exponent = fours - 11;
  return {static_cast<int32_t>(Long::Times(root, kRootOfHalf)
                               << std::max(exponent, 0)),
          std::min(exponent, 0)};
}

int32_t Exp(int32_t value) { return static_cast<int32_t>(Long::Exp(value, 5)); }

int32_t Log(int32_t value) {
  constexpr int32_t kLogOfTwo = 1488522236;
  constexpr int32_t kCentre = 1805811301;  // 2^(-1/4)
  const auto times = Long::Times;

  // value = rest / centre * 2^power. Of the two ways to split it in halves of
  // an octave, one puts the rest into [sqrt(1/2), 1). The power is Q6.25.
  const int zeros = LeadingZeros(value);
  const int lower_zeros = LeadingZeros(times(value, kRootOfHalf)) - 1;
  const int64_t rest = std::min(
      Saturate<int32_t>(2 * times(int64_t{value} << (zeros - 1), kRootOfHalf)),
      Saturate<int32_t>(int64_t{value} << lower_zeros));
  const int64_t power =
      int64_t{std::max(4 * (12 - zeros) + 1, 4 * (12 - lower_zeros) - 1)} << 23;

  // log(rest / centre) as a ratio of two cubics.
  const int64_t middle = (rest + kCentre + 1) / 2;
  const int64_t offset = 2 * (rest - kCentre);
  const int64_t square = times(offset, offset);
  const int64_t above =
      times(offset, rest) + times(times(offset, square), 117049297);
  const int64_t below_less_one =
      times(middle, 1057819769 + offset + times(127690142, square)) +
      times(638450708, offset);
  return Saturate<int32_t>(
      2 * (times(power, kLogOfTwo) +
           times(ShiftRight(above, 6), Long::OneOverOnePlus(below_less_one))));
}

int16_t Logistic(int16_t value) {
  if (value == 0) return 1 << 14;
  const int16_t upper = Short::OneOverOnePlus(Short::Exp(-std::abs(value), 3));
  return static_cast<int16_t>(value > 0 ? upper : Short::kOne - upper);
}

int16_t Tanh(int16_t value, int integer_bits) {
  if (value == 0) return 0;
  // tanh |x| = 2 / (1 + exp(-2 |x|)) - 1. One more integer bit doubles x.
  const int64_t power = Short::Exp(-std::abs(value), integer_bits + 1);
  const auto size =
      Saturate<int16_t>(4 * (Short::TwoOverOnePlus(power) - (1 << 13)));
  return static_cast<int16_t>(value > 0 ? size : -size);
}

}  // namespace qcast::fixed_point
