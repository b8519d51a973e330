// The interpolated tables that stand for curves in int16.

#ifndef QCAST_KERNELS_REFERENCE_INTEGER_TABLES_H_
#define QCAST_KERNELS_REFERENCE_INTEGER_TABLES_H_

#include <array>
#include <cstdint>
#include <functional>

namespace qcast::integer {

// A function as 512 straight pieces.
class Polyline {
 public:
  // Real, float or double, is the precision in which the table is made.
  template <typename Real>
  Polyline(const std::function<Real(Real)>& function, Real input_scale,
           int32_t input_zero_point, Real output_scale);

  int16_t operator()(int16_t code) const;

 private:
  static constexpr int kPieces = 512;

  std::array<int16_t, kPieces + 1> corners_;
};

// From steps of 1 / (3 * 2^12) to Q0.15. Both read one table of the sigmoid.
constexpr int kSigmoidStepsPerUnit = 3 << 12;
int16_t TableLogistic(int64_t steps);
int16_t TableTanh(int64_t steps);

}  // namespace qcast::integer

#endif  // QCAST_KERNELS_REFERENCE_INTEGER_TABLES_H_
