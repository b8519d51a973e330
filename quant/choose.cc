#include "quant/choose.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace qcast {
namespace {

// Weights that are all zero still need a scale. They get that of +-5e-7, as in
// the TensorFlow converter.
constexpr double kLeastWeightMagnitude = 5e-7;

// The same for activations. In 8 bits it gives a scale above 2^-26, at which
// LiteRT's integer SOFTMAX aborts.
constexpr double kLeastActivationWidth = 1e-5;

// A bias may take half of the accumulator; the products get the other half.
constexpr double kLargestBiasCode = (1 << 30) - 1;

}  // namespace

absl::StatusOr<UniformType> ChooseActivationType(Range range,
                                                 StorageType storage,
                                                 double min_scale) {
  range = range.Union({0, 0});
  const auto lowest = static_cast<double>(storage.min());
  const auto highest = static_cast<double>(storage.max());
  const bool symmetric = storage.bits() >= 16;
  const double width =
      symmetric ? range.magnitude() : double{range.max} - range.min;
  const double steps = symmetric ? highest : highest - lowest;
  const double scale = static_cast<float>(
      std::max(std::max(width, kLeastActivationWidth) / steps, min_scale));
  const double zero_point =
      symmetric || !std::isfinite(scale)
          ? 0
          : std::clamp(std::round(lowest - range.min / scale), lowest, highest);
  return UniformType::PerTensor(storage, scale,
                                static_cast<int64_t>(zero_point));
}

absl::StatusOr<UniformType> ChooseWeightType(std::span<const float> weights,
                                             Dimensions shape,
                                             const WeightTypeOptions& options) {
  const ChannelLayout layout(shape, options.axis);
  std::vector<double> scales(layout.channels, kLeastWeightMagnitude);
  bool all_finite = true;
  layout.ForEachRun([&](int64_t offset, int64_t channel) {
    const Extremes run = FindExtremes(weights.subspan(offset, layout.run));
    all_finite = all_finite && !run.has_nan && !run.has_sentinel;
    scales[channel] = std::max<double>(scales[channel], run.range.magnitude());
  });
  QCAST_REQUIRE(all_finite, "the weights hold NaN or infinity");
  for (double& scale : scales) {
    scale /= static_cast<double>(options.storage.max());
  }
  for (size_t i = 0; i < options.bias.size(); ++i) {
    QCAST_REQUIRE(std::isfinite(options.bias[i]),
                  "the bias holds NaN or infinity");
    double& scale = scales[i % scales.size()];
    scale = std::max(scale, std::abs(options.bias[i]) /
                                (kLargestBiasCode * options.input_scale));
  }
  if (!options.axis) {
    return UniformType::PerTensor(options.storage, scales.front(), 0);
  }
  return UniformType::PerAxis(options.storage, *options.axis, scales,
                              std::vector<int64_t>(scales.size()));
}

absl::StatusOr<UniformType> BiasType(const UniformType& input,
                                     const UniformType& weights,
                                     StorageType storage) {
  std::vector<double> scales(weights.scales().size());
  for (int64_t i = 0; i < std::ssize(scales); ++i) {
    scales[i] = double{input.scale()} * weights.scale(i);
  }
  if (!weights.axis()) {
    return UniformType::PerTensor(storage, scales.front(), 0);
  }
  return UniformType::PerAxis(storage, 0, scales,
                              std::vector<int64_t>(scales.size()));
}

}  // namespace qcast
