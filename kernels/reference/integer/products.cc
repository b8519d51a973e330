// Convolutions and matrix products of integers.

#include <cmath>

#include "kernels/reference/integer/codes.h"
#include "kernels/reference/integer/kernels.h"
#include "kernels/reference/integer/sums.h"

namespace qcast::integer {
namespace {

// Whether the sums have 64 bits.
bool IsWide(const IntegerLayer& layer) {
  if (layer.bias != nullptr) return layer.bias->type == ElementType::INT64;
  return IsInt16(layer.data) &&
         layer.node.attributes().quantized_bias_type != ElementType::INT32;
}

// What turns a channel's sum into steps of the output. Some kernels multiply
// the first two scales in float32, which shows in the last bit.
double Factor(const IntegerLayer& layer, int64_t channel) {
  const float data = Scale(layer.data);
  const float weights = layer.weights.quantization->scale(channel);
  const bool is_short =
      layer.node.op->code == OpCode::BATCH_MATMUL || IsInt16(layer.weights) ||
      (layer.data.type == ElementType::UINT8 && !layer.is_matrix_product);
  return (is_short ? data * weights : double{data} * weights) /
         Scale(layer.node.output());
}

// rescale(sum, channel) gives the output's steps.
template <typename Rescale>
Kernel LayerKernel(const IntegerLayer& prepared, const Rescale& rescale) {
  return [rescale, is_wide = IsWide(prepared),
          range = CodeRange::Fused(prepared.node)](const Node& node) {
    const IntegerLayer layer(node);
    const std::vector<int64_t> sums =
        layer.Sums(layer.InRows(Steps<int16_t>(layer.data)), is_wide);
    const std::vector<int64_t> bias =
        layer.bias != nullptr ? layer.bias->Ints()
                              : std::vector<int64_t>(layer.channels);
    Ints steps(sums.size());
    for (size_t i = 0; i < sums.size();) {
      for (int64_t c = 0; c < layer.channels; ++c, ++i) {
        const uint64_t sum = static_cast<uint64_t>(sums[i]) + bias[c];
        steps[i] = rescale(
            is_wide ? static_cast<int64_t>(sum) : static_cast<int32_t>(sum), c);
      }
    }
    StoreSteps(steps, range, node.output());
    return absl::OkStatus();
  };
}

}  // namespace

Prepared PrepareProduct(const Node& node, Runtime runtime) {
  const IntegerLayer layer(node);
  if (!layer.HasIntegerWeights() ||
      (IsInt16(layer.data) && ZeroPoint(layer.data) != 0) ||
      (layer.bias != nullptr && layer.bias->type != ElementType::INT32 &&
       layer.bias->type != ElementType::INT64)) {
    return Kernel();
  }
  std::vector<double> factors(layer.channels);
  std::vector<Multiplier> multipliers(layer.channels);
  for (int64_t c = 0; c < layer.channels; ++c) {
    factors[c] = Factor(layer, c);
    QCAST_ASSIGN_OR_RETURN(multipliers[c], Multiplier::Of(factors[c]));
  }
  if (node.op->code == OpCode::FULLY_CONNECTED && runtime == Runtime::kLiteRt &&
      !IsInt16(layer.weights)) {
    return LayerKernel(layer, [factors](int64_t sum, int64_t c) {
      return ToInt(std::round(static_cast<double>(sum) * factors[c]));
    });
  }
  if (IsWide(layer)) {
    return LayerKernel(layer, [multipliers](int64_t sum, int64_t c) {
      return multipliers[c].ApplyWide(sum);
    });
  }
  return LayerKernel(layer, [multipliers](int64_t sum, int64_t c) {
    return multipliers[c].Apply(static_cast<int32_t>(sum));
  });
}

}  // namespace qcast::integer
