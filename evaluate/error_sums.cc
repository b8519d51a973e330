#include "evaluate/error_sums.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "evaluate/error_sums.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Takes whole vectors only, and returns how many values that was.
template <typename Doubles>
HWY_INLINE size_t SumVectors(Doubles d, std::span<const float> expected,
                             const float* actual, const Range& visible,
                             ErrorSums* sums) {
  const hn::Rebind<float, Doubles> floats;
  // Unlike Min and Max, these keep a NaN.
  const auto load = [&](const float* values) HWY_ATTR {
    const auto low = hn::Set(floats, visible.min);
    const auto high = hn::Set(floats, visible.max);
    const auto value = hn::LoadU(floats, values);
    return hn::PromoteTo(
        d, hn::IfThenElse(hn::Lt(value, low), low,
                          hn::IfThenElse(hn::Gt(value, high), high, value)));
  };
  auto signal = hn::Zero(d);
  auto noise = signal;
  auto product = signal;
  auto actual_signal = signal;
  auto largest = signal;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= expected.size(); i += hn::Lanes(d)) {
    const auto any = load(&expected[i]);
    // A sentinel is meant to saturate.
    const auto skip = hn::Ge(hn::Abs(any), hn::Set(d, Range::kSentinel));
    const auto wanted = hn::IfThenZeroElse(skip, any);
    const auto got = hn::IfThenZeroElse(skip, load(actual + i));
    const auto error = hn::Sub(got, wanted);
    signal = hn::MulAdd(wanted, wanted, signal);
    noise = hn::MulAdd(error, error, noise);
    product = hn::MulAdd(wanted, got, product);
    actual_signal = hn::MulAdd(got, got, actual_signal);
    largest = hn::Max(hn::Abs(error), largest);
  }
  sums->Merge({hn::GetLane(hn::SumOfLanes(d, signal)),
               hn::GetLane(hn::SumOfLanes(d, noise)),
               hn::GetLane(hn::SumOfLanes(d, product)),
               hn::GetLane(hn::SumOfLanes(d, actual_signal)),
               hn::GetLane(hn::MaxOfLanes(d, largest))});
  return i;
}

void SumErrors(std::span<const float> expected, const float* actual,
               const Range& visible, ErrorSums* sums) {
  const size_t done =
      SumVectors(hn::ScalableTag<double>(), expected, actual, visible, sums);
  SumVectors(hn::CappedTag<double, 1>(), expected.subspan(done), actual + done,
             visible, sums);
}

template <typename Floats>
HWY_INLINE size_t CountVectors(Floats d, std::span<const float> values,
                               const Range& range, size_t* count) {
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    const auto value = hn::LoadU(d, &values[i]);
    *count += hn::CountTrue(
        d, hn::And(hn::Or(hn::Lt(value, hn::Set(d, range.min)),
                          hn::Gt(value, hn::Set(d, range.max))),
                   hn::Lt(hn::Abs(value), hn::Set(d, Range::kSentinel))));
  }
  return i;
}

size_t CountClipped(std::span<const float> values, const Range& range) {
  size_t count = 0;
  const size_t done =
      CountVectors(hn::ScalableTag<float>(), values, range, &count);
  CountVectors(hn::CappedTag<float, 1>(), values.subspan(done), range, &count);
  return count;
}

}  // namespace
}  // namespace qcast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast {
namespace {

HWY_EXPORT(SumErrors);
HWY_EXPORT(CountClipped);

// Standard deviations that hold 95% of a normal distribution.
constexpr double kDeviations = 1.959964;

}  // namespace

void ErrorSums::Add(std::span<const float> expected,
                    std::span<const float> actual, const Range& visible) {
  HWY_DYNAMIC_DISPATCH(SumErrors)(expected, actual.data(), visible, this);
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

double ErrorSums::relative_noise() const {
  return std::pow(10, -sqnr_db() / 10);
}

double ErrorSums::cosine() const {
  if (noise == 0) return 1;
  const double value = product / std::sqrt(signal * actual_signal);
  return std::isfinite(value) ? value : 0;
}

int64_t CountOutside(std::span<const float> values, const Range& range) {
  return static_cast<int64_t>(
      HWY_DYNAMIC_DISPATCH(CountClipped)(values, range));
}

int64_t TopClass(std::span<const float> scores) {
  return std::ranges::max_element(scores) - scores.begin();
}

int64_t RankOfClass(std::span<const float> scores, int64_t index) {
  const float own = scores[index];
  return std::ranges::count_if(scores,
                               [&](float score) { return !(score <= own); }) +
         std::ranges::count(scores.first(index), own);
}

Share Share::Of(int64_t count, int64_t total) {
  const auto n = static_cast<double>(total);
  const double share = static_cast<double>(count) / n;
  const double extra = kDeviations * kDeviations / n;
  const double centre = (share + extra / 2) / (1 + extra);
  const double margin = kDeviations / (1 + extra) *
                        std::sqrt((share * (1 - share) + extra / 4) / n);
  return {share, std::max(centre - margin, 0.0),
          std::min(centre + margin, 1.0)};
}

Share Share::OfChange(int64_t lost, int64_t gained, int64_t total) {
  const auto n = static_cast<double>(total + 2);
  const auto net = static_cast<double>(lost - gained);
  const auto changed = static_cast<double>(lost + gained + 1);
  const double margin = kDeviations * std::sqrt(changed - net * net / n) / n;
  return {net / static_cast<double>(total), std::max(net / n - margin, -1.0),
          std::min(net / n + margin, 1.0)};
}

}  // namespace qcast
#endif  // HWY_ONCE
