#include "evaluate/acceptance.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

namespace qcast {
namespace {

// An output that is nearly exact would otherwise outweigh all the others.
constexpr double kLeastRelativeNoise = 1e-9;
// The SQNR of n values has a variance of 38 / n dB^2. At this n, that equals
// the 0.1 dB^2 by which the samples themselves usually differ.
constexpr double kValuesForHalfWeight = 400;

// The losses of the first samples, of which any one can be left out of the sum.
class Losses {
 public:
  Losses(std::vector<double> values, double floor, size_t samples)
      : values_(std::move(values)), floor_(floor + 1e-300) {
    values_.resize(std::min(values_.size(), samples));
    for (double& value : values_)
      value = value < 1e100 ? value : 1e100;  // NaN too.
    total_ = std::reduce(values_.begin(), values_.end());
  }
  Losses(const Comparison::Output& output, double Comparison::Energy::* part,
         size_t samples = SIZE_MAX)
      : Losses(Pick(output, part),
               kLeastRelativeNoise * Signal(output, samples), samples) {}

  double Without(int64_t sample) const {
    return std::max(total_ - (sample < 0 ? 0 : values_[sample]), floor_);
  }

 private:
  static double Signal(const Comparison::Output& output, size_t samples) {
    double sum = 0;
    for (size_t i = 0; i < std::min(samples, output.by_sample.size()); ++i)
      sum += output.by_sample[i].signal;
    return sum;
  }

  static std::vector<double> Pick(const Comparison::Output& output,
                                  double Comparison::Energy::* part) {
    std::vector<double> values(output.by_sample.size());
    std::ranges::transform(output.by_sample, values.begin(), part);
    return values;
  }

  std::vector<double> values_;
  double floor_;
  double total_ = 0;
};

}  // namespace

Estimate Jackknife(int64_t samples,
                   const std::function<double(int64_t)>& without) {
  const double value = without(-1);
  double sum = 0;
  double squares = 0;
  for (int64_t i = 0; i < samples && samples > 1; ++i) {
    const double shift = without(i) - value;
    sum += shift;
    squares += shift * shift;
  }
  const auto n = static_cast<double>(std::max<int64_t>(samples, 1));
  return {value,
          std::sqrt(std::max(squares - sum * sum / n, 0.0) * (n - 1) / n)};
}

// The other samples' figure is as uncertain as that of these.
double ErrorsToPredict(double samples) {
  return std::numbers::sqrt2 * StudentQuantile(1.96, samples);
}

namespace {

// How many samples of equal signal would say as much (Kish, 1965).
double EffectiveSamples(const Comparison::Output& output) {
  double squares = 0;
  for (const auto& [signal, noise] : output.by_sample)
    squares += std::pow(signal / output.error.signal, 2);
  return squares > 0 ? 1 / squares : 1;
}

// So many standard errors of noise over signal, as a share of that. `errors`
// says how many, from the number of samples that show one.
double RelativeMargin(const Comparison::Output& output,
                      const std::function<double(double)>& errors) {
  if (!(output.error.signal > 0) || output.error.noise == 0) return 0;
  const Losses noise(output, &Comparison::Energy::noise);
  const Losses signal(output, &Comparison::Energy::signal);
  const double whole = noise.Without(-1) / signal.Without(-1);
  const auto samples = static_cast<double>(output.by_sample.size());
  const Estimate ratio = Jackknife(
      std::ssize(output.by_sample),
      [&](int64_t i) { return noise.Without(i) / signal.Without(i) / whole; });
  // A few samples that hold the signal may agree by chance. The energy of n
  // normal errors varies by the root of 2 / n, whatever they show.
  const double effective = EffectiveSamples(output);
  const double values =
      effective * static_cast<double>(output.values) / samples;
  return std::max(errors(samples) * ratio.error,
                  errors(effective) * std::sqrt(2 / values));
}

}  // namespace

// The first terms of Fisher's expansion (Abramowitz and Stegun, 26.7.5).
double StudentQuantile(double z, double samples) {
  const double square = z * z;
  const double freedom = std::max(samples - 1, 1.0);
  return z * (1 + (square + 1) / (4 * freedom) +
              ((5 * square + 16) * square + 3) / (96 * freedom * freedom));
}

Estimate GainDb(const Comparison& candidate, const Comparison& incumbent) {
  struct Pair {
    Losses after;
    Losses before;
    double weight = 1;
  };
  std::vector<Pair> pairs;
  const size_t samples = std::min(candidate.samples, incumbent.samples);
  if (candidate.language && incumbent.language) {
    pairs.push_back({{candidate.language->divergence_by_sample,
                      kLeastRelativeNoise, samples},
                     {incumbent.language->divergence_by_sample,
                      kLeastRelativeNoise, samples}});
  } else {
    for (size_t i = 0; i < candidate.outputs.size(); ++i) {
      const auto values = static_cast<double>(
          std::min(candidate.outputs[i].values, incumbent.outputs[i].values) +
          1);
      pairs.push_back(
          {{candidate.outputs[i], &Comparison::Energy::noise, samples},
           {incumbent.outputs[i], &Comparison::Energy::noise, samples},
           values / (values + kValuesForHalfWeight)});
    }
  }
  if (pairs.empty()) return {};
  return Jackknife(static_cast<int64_t>(samples), [&](int64_t left_out) {
    double sum = 0;
    double weights = 0;
    for (const auto& [after, before, weight] : pairs) {
      sum += weight * 10 *
             (std::log10(before.Without(left_out)) -
              std::log10(after.Without(left_out)));
      weights += weight;
    }
    return sum / weights;
  });
}

double PriceDb(double cost_ratio) { return 10 * std::log10(cost_ratio); }

double UnaskedPriceDb(double time_ratio) { return 8 * PriceDb(time_ratio); }

bool IsBetter(const Comparison& candidate, const Comparison& incumbent,
              double cost_ratio) {
  const Estimate gain = GainDb(candidate, incumbent);
  return gain.value - gain.error > PriceDb(cost_ratio);
}

double SqnrErrorDb(const Comparison::Output& output) {
  return 10 * std::log10(1 + RelativeMargin(output, [](double) { return 1; }));
}

double LeastSqnrDb(const Comparison::Output& output) {
  return output.error.sqnr_db() -
         10 * std::log10(1 + RelativeMargin(output, ErrorsToPredict));
}

double MostTop1Drop(const Comparison& comparison) {
  const auto n = static_cast<double>(comparison.samples);
  const double drop = comparison.accuracy->top1_drop.value;
  const double variance =
      static_cast<double>(comparison.accuracy->changed) / n - drop * drop;
  return drop + ErrorsToPredict(n) * std::sqrt(variance / std::max(n - 1, 1.0));
}

}  // namespace qcast
