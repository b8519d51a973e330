#include "improve/equalize/noise_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ir/channel_scales.h"
#include "ir/match.h"

namespace qcast {
namespace {

constexpr double kLargestFactor = 0x1p16;
// A scaler's constant may be int16, where it then still has 8 bits.
constexpr double kLargestScalerFactor = 128;
constexpr double kCap = 6;
// The gradients come from few samples. So each channel, and each tensor, counts
// for at least this share of an average one.
constexpr double kLeastShare = 0.05;
constexpr int kSweeps = 24;
constexpr int kSweepsPerWeights = 4;
// The norm of this order stands in for a row's largest weight.
constexpr int kOrder = 8;

// Noise is counted in squared ranges, of which kStepsSquared make a unit.

// The terms of the noise that change one way with a variable's logarithm.
struct Slope {
  // For a term that goes with that power of the variable.
  void Add(double term, double power) {
    first += term * power;
    second += term * power * power;
  }

  double first = 0;
  double second = 0;
};

struct Balance {
  // Newton's step towards equal slopes, as a factor. It is exact for powers.
  double Step() const {
    constexpr double kLongest = 0.4;
    if (!(rising.first > 0 && falling.first > 0)) {
      return std::exp(rising.first > 0    ? -kLongest
                      : falling.first > 0 ? kLongest
                                          : 0);
    }
    const double step =
        std::log(falling.first / rising.first) /
        (falling.second / falling.first + rising.second / rising.first);
    return std::isnan(step) ? 1
                            : std::exp(std::clamp(step, -kLongest, kLongest));
  }

  // Both operands of a product move at once, so each is to go half as far.
  void Merge(const Balance& product) {
    for (const auto side : {&Balance::rising, &Balance::falling}) {
      (this->*side).first += (product.*side).first;
      (this->*side).second += 2 * (product.*side).second;
    }
  }

  Slope rising;
  Slope falling;
};

// The noise of weights as it depends on one class's factor, near `at`. Terms go
// with the second power, or with that of the norm.
struct WeightTerms {
  void AddTo(double factor, Balance& balance) const {
    const double square = std::pow(factor / at, 2);
    const double power = std::pow(square, kOrder / 2);
    balance.rising.Add(read * square, 2);
    balance.falling.Add(made / square, 2);
    balance.rising.Add(rows * power * 2 / kOrder, kOrder);
    balance.falling.Add(columns / power * 2 / kOrder, kOrder);
  }

  double at = 1;
  double read = 0;     // Larger inputs meet the weights' errors.
  double made = 0;     // Larger results hide them.
  double rows = 0;     // Its rows set the scale of the weights.
  double columns = 0;  // Its columns do.
};

struct Channel {
  int group;
  double gain;
  std::array<ChannelSize::Tail, 2> tails;
  double clipping_gain = 0;
};

// A tensor that is rounded, or only capped.
struct RoundedTensor {
  TensorId id;
  bool is_narrow;
  bool is_capped;
  std::vector<Channel> channels;
  std::array<double, 2> ends = {};  // Below zero, and above.
  double noise = 0;
};

// For each channel, the noise is its gain times
//   (range / factor)^2 + the sum over its tails of
//   2 decay width exp((bound - end / factor) / decay).
// Ranges and factors take turns to move towards the least sum.
class Minimizer {
 public:
  Minimizer(const NoiseProblem& problem, const NoiseOptions& options)
      : graph_(problem.graph),
        classes_(problem.classes),
        problem_(problem),
        options_(options),
        factors_(classes_.count, 1),
        least_(classes_.count, 1.0 / 16),
        most_(classes_.count, options.equalizes ? kLargestFactor : 1),
        weights_(classes_.count) {
    if (!options.equalizes) least_ = most_;
    least_[ChannelClasses::kFixed] = most_[ChannelClasses::kFixed] = 1;
    for (TensorId id = 0; id < std::ssize(classes_.of); ++id) Take(id);
    for (size_t index = 0; index < graph_.operators.size(); ++index) {
      const Operator& op = graph_.operators[index];
      if (!classes_.is_scaler[index]) continue;
      for (const TensorId id : {op.inputs[0], op.inputs[1], op.outputs[0]})
        Limit(id, kLargestScalerFactor);
    }
    for (const auto& [result, left, right] : classes_.products) {
      if (most_[result] == 1)
        least_[left] = least_[right] = most_[left] = most_[right] = 1;
    }
    SpreadGains();
    if (options.equalizes) ChooseSigns();
  }

  LeastNoise Run() && {
    FillRanges();
    for (int sweep = 0; sweep < kSweeps && options_.equalizes; ++sweep) {
      if (sweep % kSweepsPerWeights == 0) WeighLayers();
      std::vector<Balance> balances(factors_.size());
      for (RoundedTensor& tensor : tensors_) {
        MoveEnds(tensor);
        Visit(tensor, &balances);
      }
      for (size_t group = 0; group < factors_.size(); ++group) {
        // Nothing would stop a class that only weights have a say in.
        if (balances[group].falling.first > 0)
          weights_[group].AddTo(factors_[group], balances[group]);
      }
      for (const auto& [result, left, right] : classes_.products) {
        for (const int group : {left, right})
          balances[group].Merge(balances[result]);
      }
      for (size_t group = 0; group < factors_.size(); ++group) {
        factors_[group] = std::clamp(factors_[group] * balances[group].Step(),
                                     least_[group], most_[group]);
      }
      Multiply(factors_);
    }
    return Finish();
  }

 private:
  void Limit(TensorId id, double most) {
    for (const int group : classes_.of[id]) {
      least_[group] = 1;
      most_[group] = std::min(most_[group], most);
    }
  }

  void Multiply(std::vector<double>& by_class) const {
    for (const auto& [result, left, right] : classes_.products)
      by_class[result] = by_class[left] * by_class[right];
  }

  int GroupOf(TensorId id, int64_t channel) const {
    const std::vector<int>& groups = classes_.of[id];
    return groups.empty() ? ChannelClasses::kFixed
                          : groups[channel % groups.size()];
  }

  void Take(TensorId id) {
    const std::vector<ChannelSize>& sizes = problem_.sizes[id];
    if (sizes.empty() || sizes.size() != problem_.sensitivities[id].size())
      return Limit(id, 1);
    RoundedTensor tensor = {id, problem_.narrow.contains(id),
                            classes_.is_capped[id]};
    // A smaller channel would get past the cap.
    if (tensor.is_capped) Limit(id, kLargestFactor);
    const float largest =
        std::ranges::max(sizes, {}, &ChannelSize::bound).bound();
    if (!(largest > 0)) return Limit(id, 1);
    if (!tensor.is_narrow && !tensor.is_capped) return;
    for (int c = 0; c < std::ssize(sizes); ++c) {
      Channel channel = {GroupOf(id, c), problem_.sensitivities[id][c].gain,
                         sizes[c].tails};
      // The bound of a channel that seldom fires is a poor one.
      const float trust = std::min(2 * sizes[c].activity, 1.0F);
      const float growth =
          trust > 0 ? std::pow(largest / sizes[c].bound(), 1 - trust) : 1;
      if (trust == 0) channel.tails[1] = {largest, largest / 8};
      for (ChannelSize::Tail& tail : channel.tails)
        tail = {tail.bound * growth, tail.decay * growth};
      tensor.channels.push_back(channel);
    }
    tensors_.push_back(std::move(tensor));
  }

  static double Width(const Channel& channel) {
    return double{channel.tails[0].bound} + channel.tails[1].bound;
  }

  // The noise if each channel had a range of its own.
  static double OwnNoise(const RoundedTensor& tensor) {
    double noise = 0;
    for (const Channel& channel : tensor.channels)
      noise += channel.gain * std::pow(Width(channel), 2);
    return noise;
  }

  void SpreadGains() {
    std::vector<double> all(tensors_.size());
    std::ranges::transform(tensors_, all.begin(), OwnNoise);
    std::erase(all, 0);
    std::ranges::sort(all);
    const double usual = all.empty() ? 1 : all[all.size() / 2];
    for (RoundedTensor& tensor : tensors_) {
      const double share = kLeastShare *
                           (OwnNoise(tensor) + kLeastShare * usual) /
                           static_cast<double>(tensor.channels.size());
      const double widest = Width(std::ranges::max(tensor.channels, {}, Width));
      for (Channel& channel : tensor.channels) {
        channel.clipping_gain =
            channel.gain + share / std::pow(Width(channel), 2);
        channel.gain += share / (widest * widest);
      }
    }
  }

  // A tensor has one zero point, so its channels do best if they all reach
  // furthest on the same side.
  void ChooseSigns() {
    std::vector<double> leans(factors_.size());
    for (const RoundedTensor& tensor : tensors_) {
      for (const Channel& channel : tensor.channels) {
        leans[channel.group] +=
            channel.gain * Width(channel) *
            (channel.tails[1].bound - channel.tails[0].bound);
      }
    }
    for (size_t group = 0; group < leans.size(); ++group) {
      if (leans[group] < 0 && classes_.is_linear[group] && most_[group] > 1)
        signs_[group] = -1;
    }
    Multiply(signs_);
    for (RoundedTensor& tensor : tensors_) {
      for (Channel& channel : tensor.channels) {
        if (signs_[channel.group] < 0)
          std::swap(channel.tails[0], channel.tails[1]);
      }
    }
  }

  // The start: each channel as large as it can be in all of its tensors. Zero
  // lies where that suits the channels best, since the sweeps move it slowly.
  void FillRanges() {
    constexpr int kPlaces = 64;
    std::vector<double> room(factors_.size(), Range::kInfinity);
    for (const RoundedTensor& tensor : tensors_) {
      const auto need = [](const Channel& channel, double zero) {
        return std::max(channel.tails[0].bound / zero,
                        channel.tails[1].bound / (1 - zero));
      };
      std::pair<double, double> best = {Range::kInfinity, 0.5};
      for (int place = 0; place < kPlaces; ++place) {
        const double zero = (place + 0.5) / kPlaces;
        double noise = 0;
        for (const Channel& channel : tensor.channels)
          noise += channel.gain * need(channel, zero) * need(channel, zero);
        best = std::min(best, {noise, zero});
      }
      double widest = tensor.is_capped ? kCap / (1 - best.second) : 0;
      for (const Channel& channel : tensor.channels) {
        if (!tensor.is_capped)
          widest = std::max(widest, need(channel, best.second));
      }
      for (const Channel& channel : tensor.channels) {
        room[channel.group] =
            std::min(room[channel.group], widest / need(channel, best.second));
      }
    }
    for (size_t group = 0; group < room.size(); ++group) {
      if (std::isfinite(room[group]))
        factors_[group] = std::clamp(room[group], least_[group], most_[group]);
    }
    Multiply(factors_);
    for (RoundedTensor& tensor : tensors_) {
      for (const Channel& channel : tensor.channels) {
        for (const int side : {0, 1})
          tensor.ends[side] =
              std::max(tensor.ends[side],
                       factors_[channel.group] * channel.tails[side].bound);
      }
      if (tensor.is_capped)
        tensor.ends[1] =
            tensor.is_narrow ? std::min(tensor.ends[1], kCap) : kCap;
    }
  }

  // Sums the tensor's noise. Returns how that depends on its two ends, and adds
  // how it depends on the factors.
  std::array<Balance, 2> Visit(RoundedTensor& tensor,
                               std::vector<Balance>* of_factors) const {
    const double range = tensor.is_narrow ? tensor.ends[0] + tensor.ends[1] : 0;
    const double emphasis = tensor.is_capped ? options_.cap_emphasis : 1;
    std::array<Balance, 2> of_ends;
    double rounding = 0;
    tensor.noise = 0;
    for (const Channel& channel : tensor.channels) {
      const double inverse = 1 / factors_[channel.group];
      const double own = channel.gain * range * range * inverse * inverse;
      rounding += own;
      if (of_factors != nullptr)
        (*of_factors)[channel.group].falling.Add(own, 2);
      for (const int side : {0, 1}) {
        const auto [bound, decay, coherence] = channel.tails[side];
        if (!(decay > 0)) continue;
        const double power = tensor.ends[side] * inverse / decay;
        const double clipping = emphasis * channel.clipping_gain * 2 * decay *
                                Width(channel) *
                                std::exp(static_cast<float>(std::clamp(
                                    bound / decay - power, -80.0, 80.0)));
        of_ends[side].falling.Add(clipping, power);
        if (of_factors != nullptr)
          (*of_factors)[channel.group].rising.Add(clipping, power);
        // What RELU6 clips in the float model is no error.
        if (!tensor.is_capped || inverse < 1) tensor.noise += clipping;
      }
    }
    tensor.noise += rounding;
    for (const int side : {0, 1}) {
      if (range > 0)
        of_ends[side].rising.Add(rounding * tensor.ends[side] / range, 2);
    }
    return of_ends;
  }

  void MoveEnds(RoundedTensor& tensor) const {
    if (!tensor.is_narrow) return;
    const std::array<Balance, 2> balances = Visit(tensor, nullptr);
    for (const int side : {0, 1}) tensor.ends[side] *= balances[side].Step();
    if (tensor.is_capped) tensor.ends[1] = std::min(tensor.ends[1], kCap);
  }

  void WeighLayers() {
    for (size_t group = 0; group < factors_.size(); ++group)
      weights_[group] = {factors_[group]};
    for (size_t index = 0; index < graph_.operators.size(); ++index) {
      if (const auto& layer = classes_.layers[index])
        Weigh(graph_.operators[index], *layer);
    }
  }

  // A weight's error reaches the outputs through its input's variance and its
  // result's gain. Its size follows the largest weight that shares its scale.
  void Weigh(const Operator& op, const LinearLayer& layer) {
    const TensorId input = op.inputs[layer.data];
    const TensorId output = op.outputs[0];
    const bool per_tensor = options_.per_tensor;
    const auto& of_input = problem_.sensitivities[input];
    const auto& of_output = problem_.sensitivities[output];
    // A row with one input channel and a scale of its own takes any factors.
    if ((!per_tensor && (layer.channels == 1 || classes_.IsFixed(input))) ||
        of_input.empty() || std::ssize(of_output) != layer.outputs)
      return;
    const int64_t channels = layer.groups * layer.channels;
    std::vector<double> energies(channels);
    std::vector<double> group_energies(layer.groups);
    std::vector<double> inverses(channels);
    for (int64_t c = 0; c < channels; ++c) {
      const double factor = factors_[GroupOf(input, c)];
      energies[c] = factor * factor * of_input[c % of_input.size()].variance *
                    static_cast<double>(layer.taps);
      group_energies[c / layer.channels] += energies[c];
      inverses[c] = 1 / factor;
    }
    const float* weights =
        graph_.tensors[op.inputs[layer.weights]].values<float>().data();
    std::vector<double> all_powers(layer.channels);
    std::vector<double> columns(channels);
    std::vector<double> rows(layer.outputs);
    std::vector<double> gains(layer.outputs);
    for (int64_t o = 0; o < layer.outputs; ++o) {
      const double factor = per_tensor ? factors_[GroupOf(output, o)] : 1;
      const int64_t first = o / layer.group_outputs() * layer.channels;
      const double* inverse = &inverses[first];
      double* powers = all_powers.data();
      std::ranges::fill(all_powers, 0);
      for (int64_t tap = 0; tap < layer.taps; ++tap) {
        const float* row = weights + layer.Index(o, tap);
#pragma omp simd
        for (int64_t c = 0; c < layer.channels; ++c) {
          const double weight = row[c] * inverse[c] * factor;
          const double fourth = weight * weight * (weight * weight);
          powers[c] += fourth * fourth;
        }
      }
      rows[o] = std::reduce(all_powers.begin(), all_powers.end()) + 1e-300;
      gains[o] = of_output[o].gain / (factor * factor) * unit_;
      if (!per_tensor) gains[o] *= std::pow(rows[o], 2.0 / kOrder);
      const double share =
          per_tensor
              ? 1
              : gains[o] * group_energies[first / layer.channels] / rows[o];
      double* sums = &columns[first];
#pragma omp simd
      for (int64_t c = 0; c < layer.channels; ++c) sums[c] += share * powers[c];
    }
    const double all_rows = std::reduce(rows.begin(), rows.end());
    std::vector<double> group_gains(layer.groups);
    double noise = 0;
    for (int64_t o = 0; o < layer.outputs; ++o) {
      if (per_tensor) gains[o] *= std::pow(all_rows, 2.0 / kOrder);
      const double own = gains[o] * group_energies[o / layer.group_outputs()];
      group_gains[o / layer.group_outputs()] += gains[o];
      noise += own;
      if (per_tensor) weights_[GroupOf(output, o)].made += own;
    }
    for (int64_t o = 0; per_tensor && o < layer.outputs; ++o)
      weights_[GroupOf(output, o)].rows += noise * rows[o] / all_rows;
    for (int64_t c = 0; c < channels; ++c) {
      WeightTerms& terms = weights_[GroupOf(input, c)];
      terms.read += energies[c] * group_gains[c / layer.channels];
      terms.columns += columns[c] * (per_tensor ? noise / all_rows : 1);
    }
  }

  LeastNoise Finish() {
    for (double& factor : factors_)
      factor = StorableFactor(static_cast<float>(factor));
    Multiply(factors_);
    LeastNoise result = {.ranges = std::vector<Range>(classes_.of.size()),
                         .noise = std::vector<double>(classes_.of.size())};
    for (const std::vector<int>& groups : classes_.of) {
      std::vector<float>& own = result.factors.emplace_back();
      for (const int group : groups)
        own.push_back(static_cast<float>(signs_[group] * factors_[group]));
      if (std::ranges::count(own, 1.0F) == std::ssize(own)) own.clear();
    }
    for (RoundedTensor& tensor : tensors_) {
      if (!tensor.is_narrow) continue;
      for (int step = 0; step < kSweeps / 2; ++step) MoveEnds(tensor);
      Range limits = {0, 0};
      for (size_t c = 0; c < tensor.channels.size(); ++c) {
        const int group = tensor.channels[c].group;
        const auto factor = static_cast<float>(signs_[group] * factors_[group]);
        const Range& own = problem_.sizes[tensor.id][c].limits;
        for (const float end : {factor * own.min, factor * own.max})
          limits = limits.Union({end, end});
      }
      result.ranges[tensor.id] = Range{static_cast<float>(-tensor.ends[0]),
                                       static_cast<float>(tensor.ends[1])}
                                     .ClampedTo(limits);
      result.noise[tensor.id] = tensor.noise / kStepsSquared;
    }
    return result;
  }

  const Subgraph& graph_;
  const ChannelClasses& classes_;
  const NoiseProblem& problem_;
  const NoiseOptions& options_;
  // From a squared largest weight to a squared range with steps of that size.
  double unit_ = options_.weight_emphasis *
                 std::pow(255.0 / ((1 << (options_.weight_bits - 1)) - 1), 2);
  std::vector<RoundedTensor> tensors_;
  // By class.
  std::vector<double> factors_;
  std::vector<double> signs_ = factors_;
  std::vector<double> least_;
  std::vector<double> most_;
  std::vector<WeightTerms> weights_;
};

}  // namespace

LeastNoise MinimizeNoise(const NoiseProblem& problem,
                         const NoiseOptions& options) {
  return Minimizer(problem, options).Run();
}

}  // namespace qcast
