#include <algorithm>

#include "ir/match.h"
#include "quant/dense.h"
#include "rewrite/chunks.h"
#include "rewrite/masks.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// By channel: what a MUL multiplies by, or an ADD or a SUB adds. Nothing unless
// that is a constant.
std::optional<std::vector<float>> MatchTerms(const Subgraph& graph,
                                             const Operator& op, int channels,
                                             int rank) {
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
  return spread;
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

// Returns whether the layer has taken over the work of `op`, its only reader.
bool Fold(Subgraph& graph, Operator& layer, const Operator& op, bool can_scale,
          const std::vector<bool>& is_tail) {
  const OpDescription& description = *FindDescription(layer.code);
  const Tensor weights = graph.tensors[layer.inputs[1]];
  const int axis = description.weight_axis;
  if (layer.has_activation() || weights.rank() <= axis) return false;
  const int channels = weights.shape[axis];
  const auto terms =
      MatchTerms(graph, op, channels, graph.tensors[layer.outputs[0]].rank());
  const int bias_input = description.IndexOf(Role::kBias);
  const TensorId bias = layer.input(bias_input);
  if (!terms ||
      (bias != kNoTensor && (!IsFloatConstant(graph, bias) ||
                             graph.tensors[bias].num_elements() != channels))) {
    return false;
  }
  // At a model's end, unlike constants give its outputs their units. Folded,
  // they would put unlike ranges into one tensor. So would a mask, anywhere.
  const bool is_last = is_tail[op.outputs[0]];
  const bool scales = op.code == OpCode::MUL && channels > 0;
  if (scales) {
    const Tensor& constant =
        graph.tensors[MatchConstantOperand(graph, op)->constant];
    if (!can_scale || (is_last && MagnitudeRatio(constant) > kUnlikeRanges)) {
      return false;
    }
    layer.inputs[1] = AddTensor(graph, Scaled(weights, axis, *terms));
  } else if (const Range offsets = FindExtremes(*terms).range;
             offsets.max - offsets.min >
             (is_last ? kUnlikeRanges : kMaskMagnitude)) {
    return false;
  }

  std::vector<float> sums(channels);
  if (bias != kNoTensor) {
    std::ranges::copy(graph.tensors[bias].values<float>(), sums.begin());
  }
  for (int c = 0; c < channels; ++c) {
    sums[c] = scales ? sums[c] * (*terms)[c] : sums[c] + (*terms)[c];
  }
  layer.inputs.resize(bias_input + 1);
  layer.inputs[bias_input] =
      AddTensor(graph, MakeConstant(graph.tensors[op.outputs[0]].name + "/bias",
                                    ElementType::FLOAT32, {channels}, sums));
  layer.attributes.activation = op.attributes.activation;
  Absorb(graph, layer, op);
  return true;
}

}  // namespace

void FoldBatchNorm(Subgraph& graph) {
  const Uses uses(graph);
  const std::vector<bool> is_tail = FindTail(graph);
  std::vector<bool> erase(graph.operators.size());
  for (Operator& op : graph.operators) {
    if (!IsPlainFloat(graph, op) || !FindDescription(op.code)->is_layer() ||
        !IsFloatConstant(graph, op.inputs[1])) {
      continue;
    }
    // Scaling shared weights would store them twice, and scaling those of a
    // quantization-aware model would take them off their grid.
    const bool can_scale = uses.consumers(op.inputs[1]).size() == 1 &&
                           !graph.tensors[op.inputs[1]].grid;
    for (int next = uses.sole_consumer(op.outputs[0]);
         next != Uses::kNone &&
         Fold(graph, op, graph.operators[next], can_scale, is_tail);
         next = uses.sole_consumer(op.outputs[0])) {
      erase[next] = true;
    }
  }
  EraseOperators(graph, erase);
}

}  // namespace qcast
