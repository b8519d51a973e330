#include "improve/equalize/channel_sizes.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "calibrate/calibrator.h"
#include "evaluate/acceptance.h"
#include "ir/op_description.h"

namespace qcast {
namespace {

// A normal variable passes so many deviations once in 4,000 times.
constexpr double kDeviations = 3.5;
// Peaks are not normal, and a few channels pass their bounds by chance. The
// samples that choose are too few to show the rare ones that matter, so the
// acceptance rule cannot take the place of these two.
constexpr float kLeastSurprise = 1.25F;
constexpr int64_t kStraySurprises = 3;

// After GELU and the like, a channel that stayed off on these samples may fire
// on others. The size of its input says how far it could get.
void AllowForFiring(const Subgraph& graph, ChannelSizes& sizes) {
  for (const Operator& op : graph.operators) {
    const OpDescription* description = FindDescription(op.code);
    if (description == nullptr ||
        std::isinf(description->responsive_range.min) ||
        std::isfinite(description->responsive_range.max)) {
      continue;
    }
    const std::vector<ChannelSize>& inputs = sizes[op.inputs[0]];
    std::vector<ChannelSize>& outputs = sizes[op.outputs[0]];
    for (size_t c = 0; c < std::min(inputs.size(), outputs.size()); ++c) {
      float& bound = outputs[c].bound;
      bound = std::max(bound, std::sqrt(bound * inputs[c].bound));
    }
  }
}

}  // namespace

// Of one channel's largest magnitude on each sample.
struct ChannelMeter::Moments {
  void Add(const Range& own) {
    const float peak = own.magnitude();
    runner_up = std::max(runner_up, std::min(peak, range.magnitude()));
    range = range.Union(own);
    sum += peak;
    squares += double{peak} * peak;
    active += peak > 0 ? 1 : 0;
  }

  // The end of a prediction interval for the next sample's peak.
  static float Bound(double sum, double squares, double samples) {
    const double mean = sum / samples;
    const double variance = std::max(squares / samples - mean * mean, 0.0);
    return static_cast<float>(mean + StudentQuantile(kDeviations, samples) *
                                         std::sqrt(variance));
  }

  ChannelSize Size(double samples) const {
    const float largest = range.magnitude();
    const float of_others =
        Bound(sum - largest, squares - double{largest} * largest, samples - 1);
    return {std::max(largest, Bound(sum, squares, samples)),
            static_cast<float>(active / samples), range,
            largest > kLeastSurprise * std::max(of_others, runner_up) ? largest
                                                                      : 0};
  }

  Range range = {0, 0};
  float runner_up = 0;
  double sum = 0;
  double squares = 0;
  int active = 0;
};

ChannelMeter::ChannelMeter(const Model& model, int subgraph)
    : graph_(model.subgraphs[subgraph]),
      subgraph_(subgraph),
      moments_(graph_.tensors.size()) {}

ChannelMeter::~ChannelMeter() = default;

SampleObserver ChannelMeter::ObserveSample() {
  const auto peaks =
      std::make_shared<std::vector<ChannelExtremes>>(moments_.size());
  const auto observe = [this, peaks](int subgraph, TensorId id,
                                     const Operand& operand) {
    if (subgraph == subgraph_ && HasChannels(graph_.tensors[id], operand)) {
      (*peaks)[id].Add(operand.floats(), operand.shape.back());
    }
  };
  const auto commit = [this, peaks] {
    ++samples_;
    for (size_t id = 0; id < moments_.size(); ++id) {
      const ChannelExtremes& channels = (*peaks)[id];
      if (channels.size() > 0) moments_[id].resize(channels.size());
      for (size_t c = 0; c < channels.size(); ++c) {
        moments_[id][c].Add(channels[c]);
      }
    }
  };
  return {observe, commit};
}

ChannelSizes ChannelMeter::sizes() const {
  ChannelSizes sizes(moments_.size());
  for (size_t id = 0; id < sizes.size(); ++id) {
    if (std::ranges::any_of(moments_[id], [](const Moments& channel) {
          return channel.range.magnitude() >= Range::kSentinel;
        })) {
      continue;
    }
    for (const Moments& channel : moments_[id]) {
      sizes[id].push_back(channel.Size(static_cast<double>(samples_)));
    }
  }
  AllowForFiring(graph_, sizes);
  return sizes;
}

void CoverCalibration(const Model& model, int subgraph,
                      const Calibration& calibration, bool with_bounds,
                      ChannelSizes& sizes) {
  const std::vector<TensorKey> keys = TensorKeys(model, subgraph);
  for (size_t id = 0; id < sizes.size(); ++id) {
    const auto seen = calibration.tensors.find(keys[id]);
    if (seen == calibration.tensors.end()) continue;
    if (seen->second.has_sentinel) sizes[id].clear();
    const ChannelExtremes& channels = seen->second.channels;
    for (size_t c = 0; c < std::min(channels.size(), sizes[id].size()); ++c) {
      ChannelSize& size = sizes[id][c];
      size.extremes = size.extremes.Union(channels[c]);
      if (with_bounds)
        size.bound = std::max(size.bound, size.extremes.magnitude());
    }
  }
}

void PoolBounds(const Subgraph& graph, ChannelSizes& sizes) {
  for (const Operator& op : graph.operators) {
    if (op.code != OpCode::FULLY_CONNECTED) continue;
    const TensorId id = op.inputs[0];
    if (id >= std::ssize(sizes) || sizes[id].empty()) continue;
    std::vector<ChannelSize> sorted = sizes[id];
    const auto pooled =
        sorted.begin() +
        std::min<int64_t>(std::ssize(sorted) - 1, kStraySurprises);
    std::ranges::nth_element(sorted, pooled, std::greater(),
                             &ChannelSize::surprise);
    for (ChannelSize& size : sizes[id])
      size.bound = std::max(size.bound, pooled->surprise);
  }
}

float Unevenness(const std::vector<ChannelSize>& channels) {
  double logs = 0;
  double weight = 0;
  float largest = 0;
  for (const auto& [bound, activity, extremes, surprise] : channels) {
    if (!(bound > 0)) continue;
    logs += activity * std::log(bound);
    weight += activity;
    largest = std::max(largest, bound);
  }
  return weight > 0 ? static_cast<float>(largest / std::exp(logs / weight)) : 1;
}

}  // namespace qcast
