#ifndef QCAST_COMPARE_METRICS_H_
#define QCAST_COMPARE_METRICS_H_

#include <cstdint>
#include <span>

namespace qcast {

// How far values are from the expected ones, as sums that can be added up.
struct ErrorSums {
  void Add(std::span<const float> expected, std::span<const float> actual);
  void Merge(const ErrorSums& other);

  // 10 log10(sum of expected^2 / sum of error^2), within +-300 so that it is a
  // number even for an exact match or a NaN.
  double sqnr_db() const;
  double cosine() const;

  double signal = 0;
  double noise = 0;
  double product = 0;
  double actual_signal = 0;
  double max_abs_error = 0;
};

// The index of the first largest value.
int64_t TopClass(std::span<const float> scores);

}  // namespace qcast

#endif  // QCAST_COMPARE_METRICS_H_
