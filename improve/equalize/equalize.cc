#include "improve/equalize/equalize.h"

#include <algorithm>
#include <cmath>

#include "ir/channel_scales.h"
#include "ir/match.h"

namespace qcast {
namespace {

constexpr float kUnlimited = Range::kInfinity;
constexpr float kLargestFactor = 0x1p16F;
// A scaler's constant may be int16, where it then still has 8 bits.
constexpr float kLargestScalerFactor = 128;
constexpr float kCap = 6;
// Rows depend on the factors of the layer before, so they settle in rounds.
constexpr int kRowRounds = 3;

// Factors only ever enlarge a channel, and never past its tensor's largest, so
// no tensor's steps get coarser.
class Chooser {
 public:
  Chooser(const Subgraph& graph, const ChannelClasses& classes,
          const EqualizeOptions& options)
      : graph_(graph),
        classes_(classes),
        options_(options),
        strengths_(classes.count, 1),
        limits_(classes.count, kLargestFactor),
        factors_(classes.count, kUnlimited) {
    limits_[ChannelClasses::kFixed] = 1;
    for (size_t index = 0; index < graph.operators.size(); ++index) {
      const Operator& op = graph.operators[index];
      const std::optional<LinearLayer>& layer = classes.layers[index];
      if (layer && layer->channels > 1) {
        Lower(op.inputs[layer->data], options.strength, strengths_);
      } else if (classes.is_scaler[index]) {
        for (const TensorId id : {op.inputs[0], op.inputs[1], op.outputs[0]}) {
          Lower(id, kLargestScalerFactor, limits_);
        }
      }
    }
  }

  void Limit(TensorId id, const std::vector<ChannelSize>& sizes,
             bool is_narrow) {
    const bool is_capped = classes_.is_capped[id];
    if (sizes.size() != classes_.of[id].size()) {
      Lower(id, 1, limits_);
      return;
    }
    if (sizes.empty() || (!is_narrow && !is_capped)) return;
    const float largest =
        std::ranges::max(sizes, {}, &ChannelSize::bound).bound;
    for (size_t c = 0; c < sizes.size(); ++c) {
      const auto [bound, activity, extremes, surprise] = sizes[c];
      const int group = classes_.of[id][c];
      if (!(bound > 0)) {
        if (is_capped) limits_[group] = 1;
        continue;
      }
      // The bound of a channel that seldom fires is a poor one.
      const float trust = std::min(2 * activity, 1.0F);
      if (is_capped) {
        limits_[group] =
            std::min(limits_[group],
                     std::pow(kCap / bound, trust * options_.capped_strength));
      }
      if (is_narrow) {
        factors_[group] =
            std::min(factors_[group],
                     std::pow(largest / bound, trust * strengths_[group]));
      }
    }
  }

  ChannelFactors Finish() const {
    ChannelFactors factors = ByTensor(factors_);
    for (int round = 0; options_.per_tensor && round < kRowRounds; ++round) {
      factors = ByTensor(BalanceWeights(factors));
    }
    return factors;
  }

 private:
  void Lower(TensorId id, float value, std::vector<float>& by_class) const {
    for (const int group : classes_.of[id]) {
      by_class[group] = std::min(by_class[group], value);
    }
  }

  // With one scale for a layer, a factor gains in the rows that make a channel
  // what it loses in the columns that read it. This splits the difference
  // (Nagel et al., 2019).
  std::vector<float> BalanceWeights(const ChannelFactors& factors) const {
    std::vector<float> made(classes_.count);
    std::vector<float> read(classes_.count);
    for (size_t index = 0; index < graph_.operators.size(); ++index) {
      const Operator& op = graph_.operators[index];
      const std::optional<LinearLayer>& layer = classes_.layers[index];
      if (!layer) continue;
      const TensorId input = op.inputs[layer->data];
      const std::vector<float>& after = factors[op.outputs[0]];
      const std::vector<float> inverse =
          Reciprocals(layer->ColumnFactors(factors[input]));
      const auto weights =
          graph_.tensors[op.inputs[layer->weights]].values<float>();
      std::vector<float> rows(layer->outputs);
      std::vector<float> columns(layer->groups * layer->channels);
      layer->ForEachWeight([&](int64_t i, int64_t output, int64_t column) {
        const float size = std::abs(weights[i]);
        float& reader = columns[column / layer->taps];
        rows[output] = std::max(rows[output], size * inverse[column]);
        reader = std::max(reader, after.empty() ? size : size * after[output]);
      });
      RaiseToShares(op.outputs[0], rows, made);
      RaiseToShares(input, columns, read);
    }
    std::vector<float> result = factors_;
    for (int group = 0; group < classes_.count; ++group) {
      if (made[group] > 0 && read[group] > 0 && result[group] != kUnlimited) {
        result[group] =
            std::min(result[group], std::sqrt(read[group] / made[group]));
      }
    }
    return result;
  }

  // Of a size that few channels pass.
  void RaiseToShares(TensorId id, const std::vector<float>& sizes,
                     std::vector<float>& by_class) const {
    const std::vector<int>& groups = classes_.of[id];
    std::vector<float> sorted = sizes;
    std::ranges::sort(sorted);
    const float large = sorted[sorted.size() * 9 / 10];
    for (size_t c = 0; c < sizes.size() && !groups.empty() && large > 0; ++c) {
      float& share = by_class[groups[c % groups.size()]];
      share = std::max(share, sizes[c] / large);
    }
  }

  ChannelFactors ByTensor(const std::vector<float>& by_class) const {
    ChannelFactors factors;
    for (const std::vector<int>& groups : classes_.of) {
      std::vector<float>& own = factors.emplace_back();
      for (const int group : groups) {
        const float wanted =
            by_class[group] == kUnlimited ? 1 : by_class[group];
        own.push_back(
            StorableFactor(std::max(std::min(wanted, limits_[group]), 1.0F)));
      }
      if (std::ranges::count(own, 1.0F) == std::ssize(own)) own.clear();
    }
    return factors;
  }

  const Subgraph& graph_;
  const ChannelClasses& classes_;
  const EqualizeOptions& options_;
  // By class.
  std::vector<float> strengths_;
  std::vector<float> limits_;
  std::vector<float> factors_;
};

void ScaleConstant(Subgraph& graph, Operator& op, int input,
                   const std::vector<float>& factors) {
  if (factors.empty() || !IsFloatConstant(graph, op.input(input))) return;
  const auto old = graph.tensors[op.inputs[input]].values<float>();
  std::vector<float> values(old.size());
  ScaleChannels(old, factors, values.data());
  SetConstant(graph, op, input, std::move(values));
}

void ScaleLayer(Subgraph& graph, Operator& op, const LinearLayer& layer,
                const ChannelFactors& factors) {
  const std::vector<float>& before = factors[op.inputs[layer.data]];
  const std::vector<float>& after = factors[op.outputs[0]];
  if (before.empty() && after.empty()) return;
  const std::vector<float> inverse = Reciprocals(layer.ColumnFactors(before));
  const auto old = graph.tensors[op.inputs[layer.weights]].values<float>();
  std::vector<float> weights(old.size());
  layer.ForEachWeight([&](int64_t i, int64_t output, int64_t column) {
    weights[i] = old[i] * inverse[column] * (after.empty() ? 1 : after[output]);
  });
  SetConstant(graph, op, layer.weights, std::move(weights));
  ScaleConstant(graph, op, layer.bias, after);
}

}  // namespace

ChannelFactors ChooseFactors(const Subgraph& graph,
                             const ChannelClasses& classes,
                             const ChannelSizes& sizes,
                             const std::set<TensorId>& narrow,
                             const EqualizeOptions& options) {
  Chooser chooser(graph, classes, options);
  const std::vector<ChannelSize> unknown;
  for (TensorId id = 0; id < std::ssize(classes.of); ++id) {
    chooser.Limit(id, id < std::ssize(sizes) ? sizes[id] : unknown,
                  narrow.contains(id));
  }
  return chooser.Finish();
}

void ApplyFactors(const ChannelClasses& classes, const ChannelFactors& factors,
                  Subgraph& graph) {
  for (size_t index = 0; index < graph.operators.size(); ++index) {
    Operator& op = graph.operators[index];
    if (const std::optional<LinearLayer>& layer = classes.layers[index]) {
      ScaleLayer(graph, op, *layer, factors);
    } else if (classes.is_scaler[index]) {
      const int constant = IsFloatConstant(graph, op.inputs[0]) ? 0 : 1;
      ScaleConstant(graph, op, constant, factors[op.outputs[0]]);
      ScaleConstant(graph, op, constant,
                    Reciprocals(factors[op.inputs[1 - constant]]));
    } else if (!op.outputs.empty() && op.code != OpCode::MUL &&
               op.code != OpCode::PRELU) {
      for (int input = 0; input < std::ssize(op.inputs); ++input) {
        ScaleConstant(graph, op, input, factors[op.outputs[0]]);
      }
    }
  }
}

}  // namespace qcast
