#include "kernels/reference/integer/tables.h"

#include <cmath>
#include <cstdlib>

#include "kernels/reference/integer/codes.h"

namespace qcast::integer {
namespace {

constexpr int kSigmoidEntries = 256;

// The sigmoid of i / 24 in Q0.16.
std::array<int32_t, kSigmoidEntries> SigmoidTable() {
  std::array<int32_t, kSigmoidEntries> table{};
  for (int i = 0; i < kSigmoidEntries; ++i) {
    table[i] = ToInt(std::round(65536 / (1 + std::exp(-i / 24.0))));
  }
  // Straight pieces lie under the curve, and LiteRT lifts these entries.
  for (const int i :
       {4,  8,  12, 14, 15, 16, 17, 19, 20,  21,  22,  25,  27,  28, 29,
        30, 31, 33, 34, 35, 37, 39, 40, 41,  43,  44,  45,  46,  49, 50,
        54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255}) {
    ++table[i];
  }
  return table;
}

// The sigmoid with `bits` more digits, which are those of `position` below the
// table's index; `beyond` past the table's end.
int64_t SigmoidAt(int64_t position, int bits, int64_t beyond) {
  static const std::array<int32_t, kSigmoidEntries> table = SigmoidTable();
  const int64_t index = position >> bits;
  if (index >= kSigmoidEntries - 1) return beyond;
  return (int64_t{table[index]} << bits) +
         position % (1 << bits) * (table[index + 1] - table[index]);
}

}  // namespace

template <typename Real>
Polyline::Polyline(const std::function<Real(Real)>& function, Real input_scale,
                   int32_t input_zero_point, Real output_scale) {
  const Real first = input_scale * Real(INT16_MIN - input_zero_point);
  const Real last = input_scale * Real(INT16_MAX - input_zero_point);
  const Real step = (last - first) / kPieces;
  const Real factor =
      65536 / (output_scale * INT16_MAX - output_scale * INT16_MIN);
  const auto steps = [&](Real x) { return function(x) * factor; };
  for (int i = 0; i < kPieces; ++i) {
    // Each corner takes on half of its piece's error at the middle.
    const Real x = first + Real(i) * step;
    const Real start = std::round(steps(x));
    const Real error =
        std::round((steps(first + Real(i + 1) * step) + start) / 2) -
        std::round(steps(x + step / 2));
    corners_[i] = Saturate<int16_t>(ToInt(start - std::round(error / 2)));
  }
  corners_[kPieces] = Saturate<int16_t>(ToInt(std::round(steps(last))));
}

template Polyline::Polyline(const std::function<float(float)>&, float, int32_t,
                            float);
template Polyline::Polyline(const std::function<double(double)>&, double,
                            int32_t, double);

int16_t Polyline::operator()(int16_t code) const {
  const int piece = kPieces / 2 + (code >> 7);
  const auto rise = static_cast<int16_t>(corners_[piece + 1] - corners_[piece]);
  return static_cast<int16_t>(corners_[piece] +
                              ((rise * (code & 127) + 64) >> 7));
}

int16_t TableLogistic(int64_t steps) {
  const int64_t upper = SigmoidAt(std::abs(steps), 9, INT16_MAX << 10);
  return static_cast<int16_t>(
      (steps >= 0 ? upper + 512 : (1 << 25) - upper + 511) >> 10);
}

// tanh(x) = 2 sigmoid(2x) - 1
int16_t TableTanh(int64_t steps) {
  const int64_t size =
      SigmoidAt(std::abs(steps), 8, UINT16_MAX << 8) - (1 << 23);
  return static_cast<int16_t>((steps >= 0 ? size + 128 : 127 - size) >> 8);
}

}  // namespace qcast::integer
