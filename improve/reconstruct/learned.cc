#include "improve/reconstruct/learned.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace qcast {
namespace {

// The most that one step moves each kind of parameter. A hundred steps can
// change the codes of a sixth of the weights, a bias by one step, and a range
// by a quarter.
constexpr float kOffsetRate = 0.003F;
constexpr float kStartSpread = 0.99F;  // Within one code.
constexpr float kScaleRate = 0.01F;    // In codes of the largest weight.
constexpr float kBiasRate = 0.02F;
constexpr float kRangeRate = 0.005F;

// Calls visit(index, scale's index) for each weight.
template <typename Visit>
void ForEachWeight(const Tensor& weights, const Visit& visit) {
  const std::optional<int> axis = weights.grid->axis();
  const int64_t channels = axis ? weights.shape[*axis] : 1;
  const int64_t run = NumElements(weights.shape, axis ? *axis + 1 : 0);
  for (int64_t i = 0; i < weights.num_elements();) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (const int64_t end = i + run; i < end; ++i) visit(i, channel);
    }
  }
}

}  // namespace

void Parameters::Step(std::span<const float> gradient, float rate) {
  constexpr float kMemory = 0.9F;
  const float share = 1 / static_cast<float>(++steps_);
  rate /= 1 - std::pow(kMemory, static_cast<float>(steps_));
  for (size_t i = 0; i < gradient.size(); ++i) {
    if (!std::isfinite(gradient[i])) continue;
    means_[i] += (1 - kMemory) * (gradient[i] - means_[i]);
    squares_[i] += share * (gradient[i] * gradient[i] - squares_[i]);
    if (squares_[i] > 0) values[i] -= rate * means_[i] / std::sqrt(squares_[i]);
  }
}

LearnedWeights::LearnedWeights(const Tensor& weights, bool learns_scales)
    : start_(weights),
      learns_scales_(learns_scales),
      values_(Array::Of(weights)),
      offsets_(weights.num_elements()),
      growths_(weights.grid->scales().size()) {
  // From equal starts, all weights with a steady gradient would change their
  // codes at the same step, and overshoot. The golden ratio spreads them
  // evenly.
  for (size_t i = 0; i < offsets_.values.size(); ++i) {
    offsets_.values[i] =
        kStartSpread *
        (static_cast<float>(static_cast<uint32_t>(i * 2654435769U)) * 0x1p-32F -
         0.5F);
  }
}

void LearnedWeights::Step(const Array& gradient, float pace) {
  const UniformType& grid = *start_.grid;
  const auto lowest = static_cast<float>(grid.storage().min());
  const auto highest = static_cast<float>(grid.storage().max());
  std::vector<float> slopes(growths_.values.size());
  ForEachWeight(start_, [&](int64_t i, int64_t channel) {
    slopes[channel] += gradient.as<float>()[i] * values_.as<float>()[i];
  });
  if (learns_scales_) growths_.Step(slopes, pace * kScaleRate / highest);
  offsets_.Step(gradient.floats(), pace * kOffsetRate);
  std::vector<float> inverses(slopes.size());
  std::vector<float> scales(slopes.size());
  for (size_t c = 0; c < scales.size(); ++c) {
    inverses[c] = 1 / grid.scale(static_cast<int64_t>(c));
    scales[c] =
        grid.scale(static_cast<int64_t>(c)) * std::exp(growths_.values[c]);
  }
  values_ = Array::Floats(start_.shape);
  const float* first = start_.values<float>().data();
  ForEachWeight(start_, [&](int64_t i, int64_t channel) {
    values_.as<float>()[i] =
        scales[channel] *
        std::clamp(std::rint(first[i] * inverses[channel] + offsets_.values[i]),
                   lowest, highest);
  });
}

Tensor LearnedWeights::Current() const {
  const UniformType& grid = *start_.grid;
  std::vector<double> scales;
  for (int64_t c = 0; c < std::ssize(growths_.values); ++c)
    scales.push_back(grid.scale(c) * std::exp(growths_.values[c]));
  Tensor weights = start_;
  weights.data = values_.data;
  weights.grid =
      (grid.axis() ? UniformType::PerAxis(grid.storage(), *grid.axis(), scales,
                                          grid.zero_points())
                   : UniformType::PerTensor(grid.storage(), scales[0], 0))
          .value_or(grid);
  return weights;
}

void LearnedBias::Step(const Array& gradient, float pace) {
  shifts_.Step(gradient.floats(), pace * kBiasRate * step_);
}

Tensor LearnedBias::Current() const {
  std::vector<float> sums = shifts_.values;
  std::ranges::transform(start_.values<float>(), sums, sums.begin(),
                         std::plus());
  return MakeConstant(start_.name, ElementType::FLOAT32, start_.shape,
                      std::move(sums));
}

float LearnedRange::Slope(const UniformType& type, const Array& exact,
                          const Array& rounded, Array& gradient) {
  const float low = type.range().min - type.scale() / 2;
  const float high = type.range().max + type.scale() / 2;
  const Array given = std::exchange(gradient, Array::Floats(gradient.shape));
  const float* x = exact.as<float>();
  const float* y = rounded.as<float>();
  const float* slopes = given.as<float>();
  float* passed = gradient.as<float>();
  const int64_t count = NumElements(given.shape);
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) {
    const float slope = slopes[i];
    const float if_below = x[i] < high ? slope : 0;
    passed[i] = x[i] > low ? if_below : 0;
    sum += slope * y[i] - passed[i] * x[i];
  }
  return sum;
}

void LearnedRange::Step(float slope, float pace) {
  growth_.Step({&slope, 1}, pace * kRangeRate);
}

UniformType LearnedRange::Current() const {
  return UniformType::PerTensor(start_.storage(),
                                start_.scale() * std::exp(growth_.values[0]),
                                start_.zero_point())
      .value_or(start_);
}

}  // namespace qcast
