#ifndef QCAST_FORMATS_STABLEHLO_ERF_H_
#define QCAST_FORMATS_STABLEHLO_ERF_H_

#include <array>

namespace qcast {

// Neither StableHLO nor LiteRT has the error function. By formula 7.1.26 of
// Abramowitz and Stegun, erfc(|x|) is within 1.5e-7 of exp(-x * x) times a
// polynomial in t = 1 / (1 + kErfSlope * |x|).
constexpr double kErfSlope = 0.3275911;
// From the fifth power down to the first.
constexpr std::array kErfTerms = {1.061405429, -1.453152027, 1.421413741,
                                  -0.284496736, 0.254829592};

}  // namespace qcast

#endif  // QCAST_FORMATS_STABLEHLO_ERF_H_
