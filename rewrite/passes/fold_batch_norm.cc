#include <algorithm>

#include "ir/match.h"
#include "quant/dense.h"
#include "rewrite/chunks.h"
#include "rewrite/masks.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// output = factor * input + offset, for each channel.
struct Affine {
  std::vector<float> factors;  // Empty for ones.
  std::vector<float> offsets;  // Empty for zeros.
};

std::optional<Affine> MatchAffine(const Subgraph& graph, const Operator& op,
                                  int channels, int rank) {
  const bool subtracts =
      op.code == OpCode::SUB && IsFloatConstant(graph, op.inputs[1]);
  if (op.code != OpCode::MUL && op.code != OpCode::ADD && !subtracts) {
    return std::nullopt;
  }
  const auto match = MatchConstantOperand(graph, op);
  if (!match || !IsPlainFloat(graph, op)) return std::nullopt;
  const Tensor& constant = graph.tensors[match->constant];
  const std::span<const float> values = constant.values<float>();
  const Extremes extremes = FindExtremes(values);
  if (constant.rank() > rank || extremes.has_nan || extremes.has_sentinel ||
      (values.size() != 1 &&
       (constant.shape.back() != channels || std::ssize(values) != channels))) {
    return std::nullopt;
  }
  std::vector<float> spread(channels);
  for (size_t c = 0; c < spread.size(); ++c) {
    spread[c] = (subtracts ? -1.0F : 1.0F) * values[c % values.size()];
  }
  return op.code == OpCode::MUL ? Affine{spread, {}} : Affine{{}, spread};
}

Tensor Scaled(const Tensor& weights, int axis,
              const std::vector<float>& factors) {
  return ChangeInChunks(
      weights, /*threads=*/1, [&](const Chunk& chunk, std::span<float> values) {
        const ChannelLayout layout(chunk.rows.shape, axis);
        layout.ForEachRun([&](int64_t offset, int64_t channel) {
          const float factor =
              factors[channel + (axis == 0 ? chunk.first_row : 0)];
          for (float& value : values.subspan(offset, layout.run)) {
            value *= factor;
          }
        });
      });
}

class Folder {
 public:
  explicit Folder(Subgraph& graph)
      : graph_(graph),
        uses_(graph),
        is_tail_(FindTail(graph)),
        erase_(graph.operators.size()) {}

  void Run() {
    for (Operator& op : graph_.operators) {
      const OpDescription* description = FindDescription(op.code);
      if (description == nullptr || !description->is_layer() ||
          !IsPlainFloat(graph_, op) || !IsFloatConstant(graph_, op.inputs[1])) {
        continue;
      }
      // Scaling shared weights would store them twice, and scaling those of a
      // quantization-aware model would take them off their grid.
      const bool can_scale = uses_.consumers(op.inputs[1]).size() == 1 &&
                             !graph_.tensors[op.inputs[1]].grid;
      while (FoldNext(op, *description, can_scale)) {
      }
    }
    EraseOperators(graph_, erase_);
  }

 private:
  bool FoldNext(Operator& layer, const OpDescription& description,
                bool can_scale) {
    const int next = uses_.sole_consumer(layer.outputs[0]);
    const Tensor weights = graph_.tensors[layer.inputs[1]];
    if (next == Uses::kNone || layer.has_activation() ||
        weights.rank() <= description.weight_axis) {
      return false;
    }
    const Operator& op = graph_.operators[next];
    const int channels = weights.shape[description.weight_axis];
    const auto affine = MatchAffine(graph_, op, channels,
                                    graph_.tensors[layer.outputs[0]].rank());
    const int bias_input = description.IndexOf(Role::kBias);
    const TensorId bias = layer.input(bias_input);
    if (!affine || (bias != kNoTensor &&
                    (!IsFloatConstant(graph_, bias) ||
                     graph_.tensors[bias].num_elements() != channels))) {
      return false;
    }
    // At a model's end, unlike constants give its outputs their units. Folded,
    // they would put unlike ranges into one tensor.
    const Tensor& constant =
        graph_.tensors[MatchConstantOperand(graph_, op)->constant];
    const bool scales = !affine->factors.empty();
    if (scales && (!can_scale || (is_tail_[op.outputs[0]] &&
                                  MagnitudeRatio(constant) > kUnlikeRanges))) {
      return false;
    }

    // So would a mask, anywhere.
    const Range offsets = FindExtremes(affine->offsets).range;
    if (offsets.max - offsets.min >
        (is_tail_[op.outputs[0]] ? kUnlikeRanges : kMaskMagnitude)) {
      return false;
    }

    std::vector<float> sums(channels);
    if (bias != kNoTensor) {
      std::ranges::copy(graph_.tensors[bias].values<float>(), sums.begin());
    }
    for (int c = 0; c < channels; ++c) {
      sums[c] =
          scales ? sums[c] * affine->factors[c] : sums[c] + affine->offsets[c];
    }
    if (scales) {
      layer.inputs[1] = AddTensor(
          graph_, Scaled(weights, description.weight_axis, affine->factors));
    }
    layer.inputs.resize(bias_input + 1);
    layer.inputs[bias_input] = AddTensor(
        graph_, MakeConstant(graph_.tensors[op.outputs[0]].name + "/bias",
                             ElementType::FLOAT32, {channels}, sums));
    layer.attributes.activation = op.attributes.activation;
    Absorb(graph_, layer, op);
    erase_[next] = true;
    return true;
  }

  Subgraph& graph_;
  Uses uses_;
  std::vector<bool> is_tail_;
  std::vector<bool> erase_;
};

}  // namespace

void FoldBatchNorm(Subgraph& graph) { Folder(graph).Run(); }

}  // namespace qcast
