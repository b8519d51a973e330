#include "compare/metrics.h"

#include <algorithm>
#include <cmath>

#include "quant/range.h"

namespace qcast {

void ErrorSums::Add(std::span<const float> expected,
                    std::span<const float> actual) {
  ErrorSums sums;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double wanted = expected[i];
    const double got = actual[i];
    // A sentinel is meant to saturate.
    if (std::abs(wanted) >= Range::kSentinel) continue;
    sums.signal += wanted * wanted;
    sums.noise += (got - wanted) * (got - wanted);
    sums.product += wanted * got;
    sums.actual_signal += got * got;
    sums.max_abs_error = std::max(sums.max_abs_error, std::abs(got - wanted));
  }
  Merge(sums);
}

void ErrorSums::Merge(const ErrorSums& other) {
  signal += other.signal;
  noise += other.noise;
  product += other.product;
  actual_signal += other.actual_signal;
  max_abs_error = std::max(max_abs_error, other.max_abs_error);
}

double ErrorSums::sqnr_db() const {
  constexpr double kLimit = 300;
  if (noise == 0) return kLimit;
  const double decibels = 10 * std::log10(signal / noise);
  return std::isnan(decibels) ? -kLimit : std::clamp(decibels, -kLimit, kLimit);
}

double ErrorSums::cosine() const {
  if (noise == 0) return 1;
  const double value = product / std::sqrt(signal * actual_signal);
  return std::isfinite(value) ? value : 0;
}

int64_t TopClass(std::span<const float> scores) {
  return std::ranges::max_element(scores) - scores.begin();
}

}  // namespace qcast
