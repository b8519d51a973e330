#include "evaluate/layer_errors.h"

#include "ir/channel_scales.h"
#include "quant/dense.h"

namespace qcast {

Observer LayerErrors::OfReference() {
  return [this](int subgraph, TensorId id, const Operand& operand) {
    if (subgraph != pairing_.reference_subgraph) return;
    const int twin = pairing_.reference_twins[id];
    if (twin != Pairing::kNoTwin) Remember(twin, operand);
  };
}

Observer LayerErrors::OfQuantized(std::vector<ErrorSums>& errors) {
  errors.resize(exact_.size());
  return [this, &errors](int subgraph, TensorId id, const Operand& operand) {
    if (subgraph != pairing_.quantized_subgraph) return;
    const int twin = pairing_.quantized_twins[id];
    if (twin != Pairing::kNoTwin &&
        operand.size() == std::ssize(exact_[twin])) {
      errors[twin].Add(exact_[twin], RealValues(operand),
                       pairing_.twins[twin].visible);
    }
  };
}

std::span<const float> LayerErrors::RealValues(const Operand& operand) {
  if (operand.quantization == nullptr) return operand.floats();
  auto* values = scratch_.Reserve<float>(operand.size());
  DequantizeDense(operand.data, operand.shape, *operand.quantization, values);
  return {values, static_cast<size_t>(operand.size())};
}

void LayerErrors::Remember(int index, const Operand& operand) {
  const Twin& twin = pairing_.twins[index];
  const std::span<const float> real = RealValues(operand);
  std::vector<float>& values = exact_[index];
  values.assign(real.begin(), real.end());
  if (!twin.factors.empty()) {
    ScaleChannels(values, twin.factors, values.data());
  }
  Distribution& seen = seen_[index];
  seen.observed = seen.observed.Union(FindExtremes(values).range);
  seen.histogram.Add(values);
  seen.count += std::ssize(values);
  if (!twin.type) return;
  const Range range = twin.type->range();
  // The highest code of a fixed output is one step short of its limit.
  const float slack = twin.type->scale();
  Range kept = {range.min - slack, range.max + slack};
  if (kept.min <= twin.visible.min) kept.min = -Range::kInfinity;
  if (kept.max >= twin.visible.max) kept.max = Range::kInfinity;
  seen.clipped += CountOutside(values, kept);
}

std::vector<Comparison::Layer> LayerErrors::Describe(
    const Subgraph& graph, const Pairing& pairing,
    const std::vector<ErrorSums>& errors,
    const std::list<LayerErrors>& threads) {
  std::vector<Comparison::Layer> layers;
  for (size_t i = 0; i < pairing.twins.size(); ++i) {
    const Twin& twin = pairing.twins[i];
    Comparison::Layer& layer = layers.emplace_back(
        Comparison::Layer{.name = graph.tensors[twin.reference].name,
                          .op = twin.op,
                          .arithmetic = twin.arithmetic,
                          .precision = twin.precision,
                          .error = errors[i],
                          .tensor = twin.reference,
                          .range = twin.type ? twin.type->range() : Range()});
    int64_t count = 0;
    int64_t clipped = 0;
    for (const LayerErrors& thread : threads) {
      const Distribution& seen = thread.seen_[i];
      layer.observed = layer.observed.Union(seen.observed);
      layer.histogram.Merge(seen.histogram);
      count += seen.count;
      clipped += seen.clipped;
    }
    if (count > 0) layer.clipped_share = Share::Of(clipped, count).value;
  }
  return layers;
}

}  // namespace qcast
