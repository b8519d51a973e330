#include "improve/equalize/channel_sizes.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "calibrate/calibrator.h"
#include "ir/op_description.h"

namespace qcast {
namespace {

constexpr float kLeastMargin = 1.05F;
// A peak is a jump if it passes the other samples' bound by this factor.
constexpr float kLeastJump = 1.25F;
// So many channels of a tensor may jump by chance, or be outsized.
constexpr size_t kStrayJumps = 3;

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
  void Add(float peak) {
    runner_up = std::max(runner_up, std::min(peak, largest));
    largest = std::max(largest, peak);
    sum += peak;
    squares += double{peak} * peak;
    active += peak > 0 ? 1 : 0;
  }

  // Few samples say little about the tail, and so get a wider margin.
  float Bound(double samples) const {
    const double mean = sum / samples;
    const double deviation =
        std::sqrt(std::max(squares / samples - mean * mean, 0.0));
    return static_cast<float>(
        std::max(largest * (kLeastMargin + 1 / samples),
                 mean + (3.5 + 12 / samples) * deviation));
  }

  ChannelSize Size(double samples) const {
    const Moments others = {.largest = runner_up,
                            .sum = sum - largest,
                            .squares = squares - double{largest} * largest};
    const bool jumps =
        samples > 1 && largest > kLeastJump * others.Bound(samples - 1);
    return {.bound = Bound(samples),
            .activity = static_cast<float>(active / samples),
            .jump = jumps ? largest : 0};
  }

  float largest = 0;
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
        moments_[id][c].Add(channels[c].magnitude());
      }
    }
  };
  return {observe, commit};
}

ChannelSizes ChannelMeter::sizes() const {
  ChannelSizes sizes(moments_.size());
  for (size_t id = 0; id < sizes.size(); ++id) {
    if (std::ranges::any_of(moments_[id], [](const Moments& channel) {
          return channel.largest >= Range::kSentinel;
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
                      const Calibration& calibration, ChannelSizes& sizes) {
  const std::vector<TensorKey> keys = TensorKeys(model, subgraph);
  for (size_t id = 0; id < sizes.size(); ++id) {
    const auto seen = calibration.tensors.find(keys[id]);
    if (seen == calibration.tensors.end()) continue;
    if (seen->second.has_sentinel) sizes[id].clear();
    const ChannelExtremes& channels = seen->second.channels;
    for (size_t c = 0; c < std::min(channels.size(), sizes[id].size()); ++c) {
      ChannelSize& size = sizes[id][c];
      size.extremes = channels[c];
      size.bound =
          std::max(size.bound, kLeastMargin * size.extremes.magnitude());
    }
  }
}

void AllowForJumps(const Subgraph& graph, ChannelSizes& sizes) {
  for (const Operator& op : graph.operators) {
    if (op.code != OpCode::FULLY_CONNECTED) continue;
    const TensorId id = op.inputs[0];
    if (id >= std::ssize(sizes) || sizes[id].size() <= kStrayJumps) continue;
    std::vector<ChannelSize> sorted = sizes[id];
    std::ranges::nth_element(sorted, sorted.begin() + kStrayJumps,
                             std::greater(), &ChannelSize::jump);
    for (ChannelSize& size : sizes[id]) {
      size.bound = std::max(size.bound, sorted[kStrayJumps].jump);
    }
  }
}

float Unevenness(const std::vector<ChannelSize>& channels) {
  double logs = 0;
  double weight = 0;
  float largest = 0;
  for (const auto& [bound, activity, extremes, jump] : channels) {
    if (!(bound > 0)) continue;
    logs += activity * std::log(bound);
    weight += activity;
    largest = std::max(largest, bound);
  }
  return weight > 0 ? static_cast<float>(largest / std::exp(logs / weight)) : 1;
}

}  // namespace qcast
