#include "improve/linear_layer.h"

#include <map>

#include "base/os/large.h"
#include "ir/match.h"
#include "ir/recurrent.h"

namespace qcast {
namespace {

std::optional<LinearLayer> AsLayer(const Subgraph& graph, const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr || !description->is_layer() ||
      !IsPlainFloat(graph, op)) {
    return std::nullopt;
  }
  LinearLayer layer = {.data = description->IndexOf(Role::kData),
                       .weights = description->IndexOf(Role::kWeights),
                       .bias = description->IndexOf(Role::kBias),
                       .is_depthwise = op.code == OpCode::DEPTHWISE_CONV_2D};
  const Tensor& input = graph.tensors[op.inputs[layer.data]];
  const Tensor& weights = graph.tensors[op.inputs[layer.weights]];
  const TensorId bias = op.input(layer.bias);
  const bool is_dense = op.code == OpCode::FULLY_CONNECTED;
  if (!IsFloatConstant(graph, op.inputs[layer.weights]) ||
      (bias != kNoTensor && !IsFloatConstant(graph, bias)) ||
      input.is_constant() || weights.num_elements() == 0 ||
      weights.rank() != (is_dense ? 2 : 4) ||
      (!is_dense && (input.rank() != 4 || !IsStatic(input, 3)))) {
    return std::nullopt;
  }
  layer.outputs = weights.shape[description->weight_axis];
  layer.channels = layer.is_depthwise ? 1 : weights.shape.back();
  if (!is_dense) {
    layer.taps = NumElements(weights.shape, 1, 3);
    layer.groups = input.shape[3] / layer.channels;
  }
  const bool fits =
      layer.groups > 0 && layer.outputs % layer.groups == 0 &&
      (is_dense || layer.groups * layer.channels == input.shape[3]) &&
      layer.outputs * layer.columns() == weights.num_elements() &&
      (bias == kNoTensor ||
       graph.tensors[bias].num_elements() == layer.outputs);
  return fits ? std::optional(layer) : std::nullopt;
}

}  // namespace

std::vector<float> LinearLayer::ColumnFactors(
    std::span<const float> factors) const {
  std::vector<float> result(groups * columns(), 1);
  for (size_t column = 0; column < result.size() && !factors.empty();
       ++column) {
    result[column] = factors[column / taps % factors.size()];
  }
  return result;
}

std::vector<std::optional<LinearLayer>> FindLayers(const Model& model,
                                                   int subgraph) {
  // By content, since the writer stores equal constants once.
  std::map<std::string_view, int, ByContent> readers;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) {
      for (const TensorId id : op.inputs) {
        if (id != kNoTensor && graph.tensors[id].rank() > 1) {
          ++readers[graph.tensors[id].data.view()];
        }
      }
    }
  }
  const Subgraph& graph = model.subgraphs[subgraph];
  std::vector<std::optional<LinearLayer>> layers;
  for (const Operator& op : graph.operators) {
    std::optional<LinearLayer>& layer = layers.emplace_back(AsLayer(graph, op));
    // A factor for each channel takes no more room than a bias.
    if (layer && layer->columns() > 1 &&
        readers[graph.tensors[op.inputs[layer->weights]].data.view()] > 1) {
      layer->is_shared = true;
    }
  }
  return layers;
}

std::vector<LinearLayer> FindRecurrentLayers(const Subgraph& graph,
                                             const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr || !description->is_recurrent() ||
      !IsPlainFloat(graph, op))
    return {};
  const int end = op.code == OpCode::SVDF
                      ? svdf::kTimeWeights
                      : lstm::kRecurrentWeights + lstm::kGates;
  std::vector<LinearLayer> layers;
  for (int input = 1; input < end; ++input) {
    if (!IsFloatConstant(graph, op.input(input))) continue;
    const Tensor& weights = graph.tensors[op.inputs[input]];
    if (weights.rank() != 2 || weights.num_elements() == 0) continue;
    layers.push_back(
        {.data = input < lstm::kRecurrentWeights ? 0 : LinearLayer::kOwnResult,
         .weights = input,
         .bias = -1,
         .outputs = weights.shape[0],
         .channels = weights.shape[1]});
  }
  return layers;
}

}  // namespace qcast
