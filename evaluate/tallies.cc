#include "evaluate/tallies.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "absl/strings/str_format.h"
#include "quant/dense.h"

namespace qcast {
namespace {

constexpr int kTopFew = 5;

}  // namespace

void OutputTally::Add(const Tensor& expected, const Tensor& actual) {
  ErrorSums own;
  own.Add(expected.values<float>(), actual.values<float>());
  error_.Merge(own);
  values_ += expected.num_elements();
  equal_values_ += std::transform_reduce(
      expected.values<float>().begin(), expected.values<float>().end(),
      actual.values<float>().begin(), int64_t{0}, std::plus(), std::equal_to());
  squares_.signal += own.signal * own.signal;
  squares_.noise += own.noise * own.noise;
  products_ += own.signal * own.noise;
  if (previous_.is_constant() && previous_.shape == expected.shape) {
    changes_.Add(previous_.values<float>(), expected.values<float>());
  } else if (previous_.is_constant()) {
    has_one_shape_ = false;
  }
  previous_ = expected;
  if (has_one_shape_) AddSlices(expected, actual);
}

void OutputTally::AddSlices(const Tensor& expected, const Tensor& actual) {
  const std::span<const float> wanted = expected.values<float>();
  const std::span<const float> got = actual.values<float>();
  slices_.resize(expected.rank());
  for (int axis = 0; axis < expected.rank(); ++axis) {
    if (expected.shape[axis] < 2) continue;
    const ChannelLayout layout(expected.shape, axis);
    slices_[axis].resize(layout.channels);
    layout.ForEachRun([&](int64_t offset, int64_t channel) {
      Energy& energy = slices_[axis][channel];
      for (int64_t i = offset; i < offset + layout.run; ++i) {
        if (std::abs(wanted[i]) >= Range::kSentinel) continue;
        const double error = double{got[i]} - wanted[i];
        energy.signal += double{wanted[i]} * wanted[i];
        energy.noise += error * error;
      }
    });
  }
}

void OutputTally::Report(Comparison::Output& output) const {
  output.error = error_;
  // The variance of the logarithm of a ratio of sums, to first order.
  const double variance = squares_.signal / (error_.signal * error_.signal) +
                          squares_.noise / (error_.noise * error_.noise) -
                          2 * products_ / (error_.signal * error_.noise);
  if (variance > 0) {
    output.sqnr_error_db = 10 / std::numbers::ln10 * std::sqrt(variance);
  }
  // Two samples differ by twice the variance, on average.
  if (changes_.signal > 0) {
    output.variation = changes_.noise / (2 * changes_.signal);
  }
  for (int axis = 0; has_one_shape_ && axis < std::ssize(slices_); ++axis) {
    for (int64_t index = 0; index < std::ssize(slices_[axis]); ++index) {
      const auto [signal, noise] = slices_[axis][index];
      const double sqnr_db = ErrorSums{signal, noise}.sqnr_db();
      if (signal > 0 &&
          (!output.worst_slice || sqnr_db < output.worst_slice->sqnr_db)) {
        output.worst_slice = {axis, index, sqnr_db};
      }
    }
  }
}

double OutputTally::equal_share() const {
  return values_ == 0 ? 1 : Share::Of(equal_values_, values_).value;
}

absl::Status ClassTally::Check(const Sample& sample,
                               const Tensor& output) const {
  const bool is_lone = output.num_elements() == 1;
  if (!has_labels() || (is_lone && lone_value_ == LoneValue::kClass)) {
    return absl::OkStatus();
  }
  QCAST_REQUIRE(
      output.rank() < 2 || output.shape[0] == 1,
      "--labels needs a batch of one, and the first output has the shape ",
      ToString(output.shape), ". Convert the model with that batch.");
  const int64_t label = labels_.classes[sample.index];
  const int64_t classes = is_lone ? 2 : output.num_elements();
  QCAST_REQUIRE(labels_.names == 0 || labels_.names == classes,
                "the labels name ", labels_.names,
                " classes, and the first output has ", classes,
                labels_.names + 1 == classes
                    ? ". If its class 0 is the background, give the classes' "
                      "numbers, from 1."
                    : ". Check their spelling, or give the classes' numbers.");
  QCAST_REQUIRE(label >= 0 && label < classes, "its label is ", label,
                ", and the first output has ", classes,
                " classes. Number the classes from 0.");
  return absl::OkStatus();
}

ClassTally::Answer ClassTally::Read(const Tensor& output, int64_t label) const {
  const std::span<const float> scores = output.values<float>();
  if (!has_labels() &&
      (scores.size() != 1 || lone_value_ == LoneValue::kLogit)) {
    return {TopClass(scores)};
  }
  if (scores.size() > 1) return {TopClass(scores), RankOfClass(scores, label)};
  const float threshold = lone_value_ == LoneValue::kLogit ? 0 : 0.5F;
  const int64_t top = lone_value_ == LoneValue::kClass
                          ? std::llround(scores[0])
                          : static_cast<int64_t>(scores[0] > threshold);
  return {top, top == label ? 0 : 1};
}

void ClassTally::Add(const Sample& sample, const Tensor& expected,
                     const Tensor& actual) {
  const std::optional<int64_t> label =
      has_labels() ? std::optional(labels_.classes[sample.index])
                   : std::nullopt;
  const Answer wanted = Read(expected, label.value_or(0));
  const Answer got = Read(actual, label.value_or(0));
  ++samples_;
  classes_ = expected.num_elements();
  names_class_ =
      names_class_ &&
      (classes_ == 1 ? lone_value_ != LoneValue::kLogit
                     : classes_ > 1 && expected.shape.back() == classes_);
  if (wanted.top == got.top) {
    ++agreed_;
  } else if (names_class_ || label) {
    changes_.push_back({sample.index, sample.name, wanted.top, got.top, label});
  }
  for (const auto& [rank, hits] : {std::pair(wanted.label_rank, &of_float_),
                                   {got.label_rank, &of_quantized_}}) {
    hits->top1 += rank == 0 ? 1 : 0;
    hits->top5 += rank < kTopFew ? 1 : 0;
  }
  if (wanted.label_rank == 0 && got.label_rank > 0) ++lost_;
  if (label && wanted.top == *label + 1) ++one_higher_;
  if (label && wanted.top == *label - 1) ++one_lower_;
}

absl::Status ClassTally::Report(Comparison& comparison) const {
  if (samples_ == 0) return absl::OkStatus();
  comparison.has_classes = names_class_ || has_labels();
  comparison.top1_agreement = Share::Of(agreed_, samples_).value;
  if (comparison.has_classes) comparison.changes = changes_;
  if (!has_labels()) return absl::OkStatus();
  const auto score = [&](int64_t Hits::* kind) {
    return Comparison::Score{Share::Of(of_float_.*kind, samples_),
                             Share::Of(of_quantized_.*kind, samples_)};
  };
  const int64_t gained = lost_ + of_quantized_.top1 - of_float_.top1;
  comparison.accuracy = {.top1 = score(&Hits::top1),
                         .top1_drop = Share::OfChange(lost_, gained, samples_),
                         .classes = std::max<int64_t>(classes_, 2)};
  if (classes_ > kTopFew) comparison.accuracy->top5 = score(&Hits::top5);
  const Share& given = comparison.accuracy->top1.of_float;
  const Share shifted = Share::Of(std::max(one_higher_, one_lower_), samples_);
  // Mere guesses at a few classes are one off, too, more often than right.
  QCAST_REQUIRE(
      shifted.low <=
          std::max(given.high,
                   2.0 / static_cast<double>(std::max<int64_t>(classes_, 3))),
      absl::StrFormat("the labels are off by one: the float model is right on "
                      "%.1f%% of the samples, and would be on %.1f%%. ",
                      100 * given.value, 100 * shifted.value),
      one_higher_ > one_lower_
          ? "Its class 0 is probably the background. Add 1 to each label."
          : "The labels probably count a background class, which it lacks. "
            "Take 1 from each.");
  return absl::OkStatus();
}

}  // namespace qcast
