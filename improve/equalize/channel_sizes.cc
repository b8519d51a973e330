#include "improve/equalize/channel_sizes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "evaluate/acceptance.h"
#include "ir/geometry.h"
#include "ir/op_description.h"
#include "ir/responsive.h"
#include "ir/walk.h"

namespace qcast {
namespace {

// A normal variable passes so many deviations once in 4,000 times.
constexpr double kDeviations = 3.5;
// Peaks are not normal, and a few channels pass their bounds by chance. The
// samples that choose are too few to show the rare ones that matter, so the
// acceptance rule cannot take the place of these two.
constexpr float kLeastSurprise = 1.25F;
constexpr int64_t kStraySurprises = 3;

// Clipping is measured to first order and rounding as independent errors, which
// overrates the one and underrates the other. Of the powers of two, this share
// did best over ten networks.
constexpr double kClippingShare = 0.25;
// Peaks count for at least this many values, whatever their gradients were.
constexpr double kLeastTogether = 0.25;
constexpr int kTopPeaks = 12;
constexpr double kEnoughSamples = 2 * kTopPeaks;
// A tail that ends at a limit is this much steeper than it is long.
constexpr float kSteepest = 64;
// Its bound lies this far out, so that a shared range hardly cuts into it.
constexpr float kPastLimit = 1.1F;

void RaiseBound(float least, ChannelSize::Tail& tail) {
  tail.bound = std::max(tail.bound, least);
  tail.decay = std::max(tail.decay, least / kSteepest);
}

// Whatever its inputs are.
Range ResultRange(const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  return description != nullptr && description->only_clamps
             ? description->responsive_range
             : FusedClamp(op.attributes).value_or(Range::All());
}

// Such as the input of GELU, which shows only how far it rises.
bool IsRectified(const Range& limits) {
  return std::isfinite(limits.min) && std::isinf(limits.max);
}

// Where values pile up at a limit, any clipping short of it costs much.
void EndAtLimits(ChannelSize& size) {
  size.extremes = size.extremes.ClampedTo(size.limits);
  for (const int side : {0, 1}) {
    const float limit = side == 0 ? -size.limits.min : size.limits.max;
    ChannelSize::Tail& tail = size.tails[side];
    if (tail.bound > limit)
      tail = {std::min(tail.bound, kPastLimit * limit), limit / kSteepest,
              tail.coherence};
  }
}

// Raises the bound to where clipping one such peak in so many samples costs no
// more than rounding does.
void AllowForPeak(float peak, double samples, ChannelSize::Tail& tail) {
  // A rare peak, cut deeply, takes in more neighbours than a usual one does:
  // about four times as many in each direction of a picture.
  constexpr double kSpread = 16;
  RaiseBound(static_cast<float>(
                 peak / (1 + std::sqrt(samples / (kStepsSquared * kSpread *
                                                  tail.coherence)))),
             tail);
}

// By channel. Few peaks pass a threshold, so each channel's own figure is
// pooled with its tensor's.
std::vector<float> Coherences(const std::vector<ChannelSensitivity>& channels,
                              int side, float positions) {
  double clipping = 0;
  double expected = 1e-300;
  for (const ChannelSensitivity& channel : channels) {
    clipping += channel.clipping[side];
    expected += double{channel.gain} * channel.excess[side];
  }
  const double pooled =
      std::max(clipping / expected, kLeastTogether / positions);
  std::vector<float> shares;
  for (const ChannelSensitivity& channel : channels) {
    const double own =
        channel.clipping[side] / (double{channel.gain} * channel.excess[side]);
    shares.push_back(static_cast<float>(
        kClippingShare *
        std::min<double>(std::isfinite(own) ? (own + pooled) / 2 : pooled,
                         positions)));
  }
  return shares;
}

// After GELU and the like, a channel that stayed off on these samples may fire
// on others. The size of its input says how far it could get.
void AllowForFiring(const Subgraph& graph, ChannelSizes& sizes) {
  for (const Operator& op : graph.operators) {
    const OpDescription* description = FindDescription(op.code);
    if (description == nullptr || op.code == OpCode::HARD_SWISH ||
        std::isinf(description->responsive_range.min) ||
        std::isfinite(description->responsive_range.max)) {
      continue;
    }
    const std::vector<ChannelSize>& inputs = sizes[op.inputs[0]];
    std::vector<ChannelSize>& outputs = sizes[op.outputs[0]];
    for (size_t c = 0; c < std::min(inputs.size(), outputs.size()); ++c) {
      RaiseBound(std::sqrt(outputs[c].bound() *
                           std::max(inputs[c].bound(),
                                    inputs[c].extremes.magnitude())),
                 outputs[c].tails[1]);
    }
  }
}

// What several of the channels have reached without warning, or zero.
float CommonSurprise(std::vector<ChannelSize> channels) {
  const auto common =
      channels.begin() +
      std::min<int64_t>(std::ssize(channels) - 1, kStraySurprises);
  std::ranges::nth_element(channels, common, std::greater(),
                           &ChannelSize::surprise);
  return common->surprise;
}

// The inputs and results of swishes, hard or not, and what squeeze-excite makes
// of the results.
std::set<TensorId> AroundSwishes(const Subgraph& graph, const Uses& uses) {
  using enum OpCode;
  std::set<TensorId> inputs;
  std::set<TensorId> results;
  const auto is_result = [&](TensorId id) { return results.contains(id); };
  for (const Operator& op : graph.operators) {
    const TensorId result =
        op.code == HARD_SWISH ? op.outputs[0] : SwishOf(graph, uses, op);
    if (result != kNoTensor) {
      inputs.insert(op.inputs[0]);
      results.insert(result);
    } else if ((op.code == MEAN || op.code == MUL || op.code == PAD) &&
               std::ranges::any_of(op.inputs, is_result)) {
      results.insert(op.outputs[0]);
    }
  }
  results.merge(inputs);
  return results;
}

// A swish keeps its channels in one unit. Deep in a network, many of them stand
// for things that no sample had. So the more of them have been a surprise, the
// nearer all bounds move to what those reached: all the way if half have been.
void AllowForRareThings(std::vector<ChannelSize>& channels) {
  // A channel that never fired is as large as the swish's dip below zero.
  constexpr float kDip = 0.3F;
  const auto surprises = static_cast<float>(std::ranges::count_if(
      channels, [](const ChannelSize& size) { return size.surprise > 0; }));
  if (surprises == 0) return;
  const float way =
      std::min(2 * surprises / static_cast<float>(channels.size()), 1.0F);
  const float surprise = CommonSurprise(channels);
  for (ChannelSize& size : channels) {
    const float own = std::max(size.tails[1].bound, kDip);
    if (surprise > own)
      RaiseBound(own * std::pow(surprise / own, way), size.tails[1]);
  }
}

void PoolSurprises(std::vector<ChannelSize>& channels) {
  const float surprise = CommonSurprise(channels);
  for (ChannelSize& size : channels) {
    const bool falls = -size.extremes.min > size.extremes.max &&
                       size.tails[0].bound > 1 && !IsRectified(size.limits);
    RaiseBound(surprise, size.tails[falls ? 0 : 1]);
  }
}

}  // namespace

// Of one channel's peaks on each sample.
struct ChannelMeter::Moments {
  struct Side {
    void Add(float peak) {
      sum += peak;
      squares += double{peak} * peak;
      for (size_t i = 0; i < top.size() && peak > top.back(); ++i) {
        if (peak > top[i]) std::swap(peak, top[i]);
      }
    }

    double Spread(double samples) const {
      return std::sqrt(
          std::max(squares / samples - std::pow(sum / samples, 2), 0.0));
    }

    // By how much the `count` largest pass the next, on average.
    double MeanExcess(int count) const {
      return std::reduce(top.begin(), top.begin() + count, 0.0) / count -
             top[count];
    }

    // The largest peak, if it is far beyond a prediction interval of the rest.
    float Surprise(double samples) const {
      const double mean = (sum - top[0]) / (samples - 1);
      const double variance =
          (squares - double{top[0]} * top[0]) / (samples - 1) - mean * mean;
      const double expected = mean + StudentQuantile(kDeviations, samples - 1) *
                                         std::sqrt(std::max(variance, 0.0));
      return top[0] > kLeastSurprise * std::max<double>(expected, top[1])
                 ? top[0]
                 : 0;
    }

    std::array<float, kTopPeaks + 1> top = {};  // The largest first.
    double sum = 0;
    double squares = 0;
  };

  void Add(const Range& own) {
    sides[0].Add(-own.min);
    sides[1].Add(own.max);
    both.Add(own.magnitude());
    active += own.magnitude() > 0 ? 1 : 0;
  }

  std::array<Side, 2> sides;
  Side both;
  int active = 0;
};

// Beyond a high threshold, peaks fall off exponentially. Few pass it, so each
// channel's decay is pooled with its tensor's, as a share of the peaks' spread.
void ChannelMeter::FitTails(TensorId id, int side,
                            const std::vector<float>& coherences,
                            std::vector<ChannelSize>& sizes) const {
  const auto samples = static_cast<double>(samples_);
  const int count = static_cast<int>(std::clamp<int64_t>(
      samples_ / 8, std::min<int64_t>(samples_ / 2 + 1, 4), kTopPeaks));
  double shares = 1;
  double channels = 1;
  double variations = 0;
  for (const Moments& channel : moments_[id]) {
    const Moments::Side& peaks = channel.sides[side];
    if (!(peaks.top[count] > 0 && peaks.Spread(samples) > 0)) continue;
    shares += peaks.MeanExcess(count) / peaks.Spread(samples);
    variations += peaks.Spread(samples) / peaks.top[0];
    ++channels;
  }
  // A few peaks may lie close together by chance. The fewer there are, the more
  // a channel is taken to vary as its tensor's do.
  const double doubt = std::max(kEnoughSamples / samples, 1.0);
  for (size_t c = 0; c < sizes.size(); ++c) {
    const Moments::Side& peaks = moments_[id][c].sides[side];
    ChannelSize::Tail& tail = sizes[c].tails[side];
    tail.coherence = coherences[c];
    if (peaks.top[0] == 0) continue;
    const double own =
        (peaks.MeanExcess(count) + shares / channels * peaks.Spread(samples)) /
        2;
    const double usual =
        shares / channels * variations / channels * peaks.top[0];
    const double decay = std::max(std::clamp(usual, own, doubt * own),
                                  double{peaks.top[0]} / kSteepest);
    // The two errors' slopes are equal so many decays past the threshold.
    const double depth = std::log(kStepsSquared * tail.coherence * count /
                                  samples / (peaks.top[count] / decay + 6));
    tail.decay = static_cast<float>(decay);
    tail.bound =
        static_cast<float>(peaks.top[count] + decay * std::max(depth, 0.0));
    AllowForPeak(peaks.top[0], samples, tail);
    // Peaks that pile up are at a limit, as a picture's white is.
    if (peaks.top[count] > (1 - 1 / kSteepest) * peaks.top[0]) {
      const float limit =
          peaks.top[0] * (peaks.top[1] == peaks.top[0] ? 1 : 1 + 1 / kSteepest);
      tail.bound = std::max(tail.bound, kPastLimit * limit);
      sizes[c].is_piled_up =
          sizes[c].is_piled_up ||
          limit < (side == 0 ? -sizes[c].limits.min : sizes[c].limits.max);
      sizes[c].limits = sizes[c].limits.ClampedTo(
          side == 0 ? Range{-limit, Range::kInfinity}
                    : Range{-Range::kInfinity, limit});
    }
  }
}

ChannelMeter::ChannelMeter(const Model& model, int subgraph)
    : graph_(model.subgraphs[subgraph]), moments_(graph_.tensors.size()) {}

ChannelMeter::~ChannelMeter() = default;

void ChannelMeter::Add(const SamplePeaks& peaks) {
  ++samples_;
  for (size_t id = 0; id < moments_.size(); ++id) {
    if (peaks[id].size() > 0) moments_[id].resize(peaks[id].size());
    for (size_t c = 0; c < peaks[id].size(); ++c)
      moments_[id][c].Add(peaks[id][c]);
  }
}

Thresholds ChannelMeter::MeanPeaks() const {
  Thresholds means(moments_.size());
  for (size_t id = 0; id < means.size(); ++id) {
    for (const Moments& channel : moments_[id]) {
      means[id].lows.push_back(static_cast<float>(
          -channel.sides[0].sum / static_cast<double>(samples_)));
      means[id].highs.push_back(static_cast<float>(
          channel.sides[1].sum / static_cast<double>(samples_)));
    }
  }
  return means;
}

ChannelSizes ChannelMeter::sizes(const Sensitivities& sensitivities) const {
  ChannelSizes sizes(moments_.size());
  const Uses uses(graph_);
  for (TensorId id = 0; id < std::ssize(sizes); ++id) {
    if (std::ranges::any_of(moments_[id], [](const Moments& channel) {
          return channel.both.top[0] >= Range::kSentinel;
        })) {
      continue;
    }
    if (moments_[id].empty() || moments_[id].size() != sensitivities[id].size())
      continue;
    const Tensor& tensor = graph_.tensors[id];
    const auto positions = static_cast<float>(
        std::max<int64_t>(NumElements(tensor.shape, 0, tensor.rank() - 1), 1));
    const Operator* maker = Producer(graph_, uses, id);
    const Range limits =
        ResponsiveRange(graph_, uses, id)
            .ClampedTo(maker != nullptr ? ResultRange(*maker) : Range::All());
    const auto samples = static_cast<double>(samples_);
    for (const auto& [sides, both, active] : moments_[id]) {
      sizes[id].push_back(
          {.activity = static_cast<float>(active / samples),
           .extremes = {-sides[0].top[0], sides[1].top[0]},
           .limits = limits,
           .surprise =
               (IsRectified(limits) ? sides[1] : both).Surprise(samples)});
    }
    for (const int side : {0, 1})
      FitTails(id, side, Coherences(sensitivities[id], side, positions),
               sizes[id]);
  }
  AllowForFiring(graph_, sizes);
  for (const TensorId id : AroundSwishes(graph_, uses))
    AllowForRareThings(sizes[id]);
  for (std::vector<ChannelSize>& channels : sizes)
    std::ranges::for_each(channels, EndAtLimits);
  return sizes;
}

void CoverCalibration(const Model& model, int subgraph,
                      const Calibration& calibration,
                      const std::set<int64_t>& wild, bool with_bounds,
                      ChannelSizes& sizes) {
  const std::vector<TensorKey> keys = TensorKeys(model, subgraph);
  for (size_t id = 0; id < sizes.size(); ++id) {
    const auto seen = calibration.tensors.find(keys[id]);
    if (seen == calibration.tensors.end()) continue;
    if (seen->second.has_sentinel) sizes[id].clear();
    // The channels' extremes cannot leave out a wild sample. Without them, all
    // channels are taken to have grown as the tensor has.
    const ChannelExtremes& channels = seen->second.channels;
    const bool has_channels =
        wild.empty() && channels.size() == sizes[id].size();
    Range known = {0, 0};
    for (const ChannelSize& size : sizes[id])
      known = known.Union(size.extremes);
    const Range whole = seen->second.range(wild).Union(known);
    for (size_t c = 0; c < sizes[id].size(); ++c) {
      ChannelSize& size = sizes[id][c];
      const auto grown = [&](float Range::* end) {
        return known.*end == 0 ? whole.*end
                               : size.extremes.*end * (whole.*end / known.*end);
      };
      size.extremes = size.extremes.Union(
          has_channels ? channels[c]
                       : Range{grown(&Range::min), grown(&Range::max)});
      if (size.is_piled_up) size.limits = size.limits.Union(size.extremes);
      size.extremes = size.extremes.ClampedTo(size.limits);
      for (const int side : {0, 1}) {
        const float peak = side == 0 ? -size.extremes.min : size.extremes.max;
        if (with_bounds)
          AllowForPeak(peak, static_cast<double>(calibration.samples),
                       size.tails[side]);
      }
    }
  }
}

void PoolBounds(const Subgraph& graph, ChannelSizes& sizes) {
  for (const Operator& op : graph.operators) {
    if (op.code != OpCode::FULLY_CONNECTED) continue;
    for (const TensorId id : {op.inputs[0], op.outputs[0]}) {
      if (id >= std::ssize(sizes) || sizes[id].empty()) continue;
      if (id == op.inputs[0] || IsRectified(sizes[id][0].limits))
        PoolSurprises(sizes[id]);
    }
  }
}

float Unevenness(const std::vector<ChannelSize>& channels) {
  double logs = 0;
  double weight = 0;
  float largest = 0;
  for (const ChannelSize& size : channels) {
    if (!(size.bound() > 0)) continue;
    logs += size.activity * std::log(size.bound());
    weight += size.activity;
    largest = std::max(largest, size.bound());
  }
  return weight > 0 ? static_cast<float>(largest / std::exp(logs / weight)) : 1;
}

}  // namespace qcast
