#include "quant/choose.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "quant/float16.h"
#include "quant/runs.h"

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

constexpr const char* kNotFinite = "the weights hold NaN or infinity";

bool IsPowerOfTwo(double scale) {
  int exponent = 0;
  return std::frexp(scale, &exponent) == 0.5;
}

int64_t MiddleCode(const StorageType& storage) {
  return storage.is_signed() ? 0 : storage.Whole().max() / 2 + 1;
}

// The least scale from `scale` on that obeys the rules.
absl::StatusOr<double> Conform(double scale, const ScaleRules& rules) {
  scale = std::max(scale, rules.min_scale);
  if (rules.power_of_two && std::isfinite(scale) && !IsPowerOfTwo(scale)) {
    scale = std::ldexp(2, std::ilogb(scale));
  }
  QCAST_REQUIRE(!(scale > rules.max_scale), "its values need a scale of ",
                scale, ", and the target's largest is ", rules.max_scale,
                ". Scale the values down, or narrow the range with "
                "--input-range or in a ranges file");
  return scale;
}

absl::StatusOr<std::vector<Range>> ChannelRanges(std::span<const float> weights,
                                                 const ChannelLayout& layout) {
  std::vector<Range> ranges(layout.channels);
  bool all_finite = true;
  layout.ForEachRun([&](int64_t offset, int64_t channel) {
    const Extremes run = FindExtremes(weights.subspan(offset, layout.run));
    all_finite = all_finite && !run.has_nan && !run.has_sentinel;
    ranges[channel] = ranges[channel].Union(run.range);
  });
  QCAST_REQUIRE(all_finite, kNotFinite);
  return ranges;
}

absl::StatusOr<std::vector<float>> RunScales(std::span<const float> weights,
                                             int64_t length,
                                             const WeightTypeOptions& options) {
  const RunFormat format = {options.storage, length, options.block > 0};
  std::vector<float> scales(weights.size() / length);
  QCAST_REQUIRE(CoverRuns(weights, format, scales), kNotFinite);
  if (options.searches) {
    const bool fits = options.importance.size() % length == 0;
    SearchRuns(weights, format,
               options.importance.first(fits ? options.importance.size() : 0),
               scales);
  }
  return scales;
}

absl::StatusOr<UniformType> BlockType(std::span<const float> weights,
                                      const WeightTypeOptions& options) {
  QCAST_ASSIGN_OR_RETURN(const std::vector<float> scales,
                         RunScales(weights, options.block, options));
  std::vector<uint16_t> halves(scales.size());
  std::ranges::transform(scales, halves.begin(), ToFloat16);
  return UniformType::PerBlock(options.storage, options.block,
                               Buffer::Own(std::move(halves)));
}

absl::StatusOr<UniformType> AsymmetricType(std::span<const float> weights,
                                           Dimensions shape,
                                           const WeightTypeOptions& options) {
  QCAST_ASSIGN_OR_RETURN(const std::vector<Range> ranges,
                         ChannelRanges(weights, {shape, options.axis}));
  std::vector<double> scales;
  std::vector<int64_t> zero_points;
  for (const Range& range : ranges) {
    QCAST_ASSIGN_OR_RETURN(
        const UniformType type,
        ChooseActivationType(range, options.storage.Whole(), options.rules));
    if (!options.axis) return type;
    scales.push_back(type.scale());
    zero_points.push_back(type.zero_point());
  }
  return UniformType::PerAxis(options.storage.Whole(), *options.axis, scales,
                              zero_points);
}

}  // namespace

absl::Status ScaleRules::Check(const UniformType& type) const {
  for (int64_t c = 0; c < std::ssize(type.scales()); ++c) {
    const float scale = type.scale(c);
    QCAST_REQUIRE(scale >= min_scale, "its scale ", scale, " is below ",
                  min_scale);
    QCAST_REQUIRE(scale <= max_scale, "its scale ", scale, " is above ",
                  max_scale);
    QCAST_REQUIRE(!power_of_two || IsPowerOfTwo(scale), "its scale ", scale,
                  " is no power of two");
    QCAST_REQUIRE(
        !symmetric || type.zero_point(c) == MiddleCode(type.storage()),
        "its zero point ", type.zero_point(c), " is not symmetric");
  }
  return absl::OkStatus();
}

absl::StatusOr<UniformType> ChooseActivationType(Range range,
                                                 StorageType storage,
                                                 const ScaleRules& rules) {
  range = range.Union({0, 0});
  const auto lowest = static_cast<double>(storage.min());
  const auto highest = static_cast<double>(storage.max());
  const bool symmetric = storage.bits() >= 16 || rules.symmetric;
  const auto middle = static_cast<double>(MiddleCode(storage));
  const double width =
      symmetric ? range.magnitude() : double{range.max} - range.min;
  const double steps = symmetric ? highest - middle : highest - lowest;
  QCAST_ASSIGN_OR_RETURN(
      const double exact,
      Conform(std::max(width, kLeastActivationWidth) / steps, rules));
  const double scale = static_cast<float>(exact);
  const double zero_point =
      symmetric || !std::isfinite(scale)
          ? middle
          : std::clamp(std::round(lowest - range.min / scale), lowest, highest);
  return UniformType::PerTensor(storage, scale,
                                static_cast<int64_t>(zero_point));
}

absl::StatusOr<UniformType> ChooseWeightType(std::span<const float> weights,
                                             Dimensions shape,
                                             const WeightTypeOptions& options) {
  if (options.block > 0) return BlockType(weights, options);
  if (!options.is_symmetric) return AsymmetricType(weights, shape, options);
  QCAST_ASSIGN_OR_RETURN(std::vector<double> scales,
                         ChooseWeightScales(weights, shape, options));
  return WeightTypeOf(std::move(scales), options);
}

absl::StatusOr<std::vector<double>> ChooseWeightScales(
    std::span<const float> weights, Dimensions shape,
    const WeightTypeOptions& options) {
  const ChannelLayout layout(shape, options.axis);
  if (options.storage.bits() >= 8 || weights.empty()) {
    QCAST_ASSIGN_OR_RETURN(const std::vector<Range> ranges,
                           ChannelRanges(weights, layout));
    std::vector<double> scales(ranges.size());
    std::ranges::transform(ranges, scales.begin(), [&](const Range& range) {
      return std::max<double>(kLeastWeightMagnitude, range.magnitude()) /
             static_cast<double>(options.storage.max());
    });
    return scales;
  }
  const int64_t length = layout.repeats * layout.run;
  std::vector<float> by_channel(layout.repeats > 1 ? weights.size() : 0);
  if (layout.repeats > 1) {
    layout.ForEachRun([&](int64_t offset, int64_t channel) {
      const int64_t repeat = offset / (layout.run * layout.channels);
      std::copy_n(&weights[offset], layout.run,
                  &by_channel[channel * length + repeat * layout.run]);
    });
    weights = by_channel;
  }
  QCAST_ASSIGN_OR_RETURN(const std::vector<float> scales,
                         RunScales(weights, length, options));
  return std::vector<double>(scales.begin(), scales.end());
}

absl::StatusOr<UniformType> WeightTypeOf(std::vector<double> scales,
                                         const WeightTypeOptions& options) {
  for (size_t i = 0; i < options.bias.size(); ++i) {
    QCAST_REQUIRE(std::isfinite(options.bias[i]),
                  "the bias holds NaN or infinity");
    double& scale = scales[i % scales.size()];
    scale = std::max(scale, std::abs(options.bias[i]) /
                                (kLargestBiasCode * options.input_scale));
  }
  for (double& scale : scales) {
    QCAST_ASSIGN_OR_RETURN(scale, Conform(scale, options.rules));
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
  return WeightTypeOf(
      std::move(scales),
      {.storage = storage,
       .axis = weights.axis() ? std::optional(0) : std::nullopt});
}

}  // namespace qcast
