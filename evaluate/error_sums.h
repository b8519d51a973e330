#ifndef QCAST_EVALUATE_ERROR_SUMS_H_
#define QCAST_EVALUATE_ERROR_SUMS_H_

#include <cstdint>
#include <span>

#include "quant/range.h"

namespace qcast {

// From here up, an output is as close as int8 usually gets.
constexpr double kGoodSqnrDb = 30;
// Below this the error is over a sixth of the signal.
constexpr double kPoorSqnrDb = 15;

// How far values are from the expected ones, as sums that can be added up.
struct ErrorSums {
  // Both are first clamped to `visible`.
  void Add(std::span<const float> expected, std::span<const float> actual,
           const Range& visible = Range::All());
  void Merge(const ErrorSums& other);

  // 10 log10(sum of expected^2 / sum of error^2), within +-300 so that it is a
  // number even for an exact match or a NaN.
  double sqnr_db() const;
  // The same as noise / signal.
  double relative_noise() const;
  double cosine() const;

  double signal = 0;
  double noise = 0;
  double product = 0;
  double actual_signal = 0;
  double max_abs_error = 0;
};

// Sentinels, which are meant to saturate, do not count.
int64_t CountOutside(std::span<const float> values, const Range& range);

// The index of the first largest value.
int64_t TopClass(std::span<const float> scores);

// How many classes come before this one. Of equal scores the first does.
int64_t RankOfClass(std::span<const float> scores, int64_t index);

// A measured share, with its 95% confidence interval.
struct Share {
  // Wilson's interval.
  static Share Of(int64_t count, int64_t total);
  // The share of samples that were lost less that of those gained, with Agresti
  // and Min's interval for pairs.
  static Share OfChange(int64_t lost, int64_t gained, int64_t total);

  double value = 0;
  double low = 0;
  double high = 0;
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_ERROR_SUMS_H_
