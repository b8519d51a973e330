#include "improve/equalize/equalize.h"

#include "ir/channel_scales.h"
#include "ir/match.h"

namespace qcast {
namespace {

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
