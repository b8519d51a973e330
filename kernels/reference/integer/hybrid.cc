// Layers with float data and integer weights. They quantize their data on every
// call, and each multiplies its scales in an order of its own.

#include "kernels/reference/integer/hybrid.h"

#include <cmath>

#include "ir/op_description.h"
#include "kernels/loops.h"
#include "kernels/reference/integer/codes.h"
#include "kernels/reference/integer/kernels.h"
#include "kernels/reference/integer/sums.h"
#include "kernels/reference/kernels.h"

namespace qcast::integer {
namespace {

// Writes the steps of the values in int8, and returns their scale.
float QuantizeDynamically(std::span<const float> values, bool is_asymmetric,
                          int16_t* steps) {
  Range range = {0, 0};
  for (const float value : values) range = range.Union({value, value});
  float scale = 1;
  float factor = 1;
  int32_t zero_point = 0;
  const CodeRange codes = {is_asymmetric ? -128 : -127, 127};
  if (range.magnitude() > 0 && is_asymmetric) {
    const double exact_scale = range.width() / 255.0;
    zero_point = codes.Clamp(ToInt(std::round(-128 - range.min / exact_scale)));
    scale = static_cast<float>(exact_scale);
    factor = 1 / scale;
  } else if (range.magnitude() > 0) {
    scale = range.magnitude() / 127;
    factor = 127 / range.magnitude();
  }
  for (const float value : values) {
    const float code = static_cast<float>(zero_point) + value * factor;
    *steps++ =
        static_cast<int16_t>(codes.Clamp(ToInt(std::round(code))) - zero_point);
  }
  return scale;
}

// The data in steps, with a scale for each row or batch item.
struct DynamicData {
  DynamicData(const IntegerLayer& layer, bool is_asymmetric) {
    const std::span<float> given = layer.data.floats();
    const std::vector<float> values =
        layer.InRows(std::vector(given.begin(), given.end()));
    steps.resize(values.size());
    scales.resize(layer.is_matrix_product
                      ? layer.node.output().size() / layer.channels
                      : layer.data.shape[0]);
    const size_t size = values.size() / scales.size();
    for (size_t i = 0; i < scales.size(); ++i) {
      scales[i] = QuantizeDynamically(std::span(values).subspan(i * size, size),
                                      is_asymmetric, steps.data() + i * size);
    }
  }

  std::vector<int16_t> steps;
  std::vector<float> scales;
};

bool IsAsymmetric(const IntegerLayer& layer) {
  if (layer.is_matrix_product) {
    return layer.node.attributes().asymmetric_quantize_inputs;
  }
  const std::vector<double>& scales = layer.weights.quantization->scales();
  return layer.node.op->code != OpCode::CONV_2D ||
         layer.data.shape[3] != layer.weights.shape[3] ||
         std::ranges::count(scales, scales[0]) != std::ssize(scales);
}

void Multiply(const IntegerLayer& layer, const DynamicData& data) {
  const std::vector<int64_t> sums = layer.Sums(data.steps, /*is_wide=*/false);
  const bool weights_first =
      layer.node.op->code == OpCode::CONV_2D && IsAsymmetric(layer);
  const size_t group_size = sums.size() / data.scales.size();
  float* result = layer.node.output().as<float>();
  for (size_t i = 0; i < sums.size();) {
    const float scale = data.scales[i / group_size];
    for (int64_t c = 0; c < layer.channels; ++c, ++i) {
      const auto sum = static_cast<float>(static_cast<int32_t>(sums[i]));
      const float weights = layer.weights.quantization->scale(c);
      result[i] =
          weights_first ? sum * weights * scale : sum * (weights * scale);
    }
  }
}

// TRANSPOSE_CONV scales each product, and sums in float.
void MultiplyTransposed(const IntegerLayer& layer, const DynamicData& data) {
  const std::vector<int16_t> weights = layer.WeightSteps();
  const int64_t depth = layer.weights.shape[3];
  const int64_t filter_size = NumElements(layer.weights.shape, 1);
  const int64_t pixels = NumElements(layer.data.shape, 1, 3);
  const std::span<float> sums = layer.node.output().floats();
  std::ranges::fill(sums, 0);
  const auto add_tap = [&](int64_t from, int64_t to, int64_t tap) {
    const float scale = data.scales[from / pixels];
    for (int64_t c = 0; c < layer.channels; ++c) {
      const float weight_scale = layer.weights.quantization->scale(c);
      for (int64_t i = 0; i < depth; ++i) {
        const int product = data.steps[from * depth + i] *
                            weights[c * filter_size + tap * depth + i];
        sums[to * layer.channels + c] +=
            static_cast<float>(product) * weight_scale * scale;
      }
    }
  };
  ForEachTap(layer.data.shape[0], *TransposedWindow(layer.node), add_tap);
}

absl::Status RunLayer(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Range clamp, FusedClamp(node.attributes()));
  const IntegerLayer layer(node);
  const DynamicData data(layer, IsAsymmetric(layer));
  if (node.op->code == OpCode::TRANSPOSE_CONV) {
    MultiplyTransposed(layer, data);
  } else {
    Multiply(layer, data);
  }
  const std::span<float> result = node.output().floats();
  for (size_t i = 0; i < result.size();) {
    for (int64_t c = 0; c < layer.channels; ++c, ++i) {
      const float bias = layer.bias != nullptr ? layer.bias->as<float>()[c] : 0;
      result[i] = clamp.Clamp(result[i] + bias);
    }
  }
  return absl::OkStatus();
}

// Whether the weights, and nothing else, are symmetric codes of up to 8 bits.
bool IsHybrid(const Node& node, const OpDescription& description) {
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (!node.has_input(i) || node.input(i).quantization == nullptr) continue;
    const UniformType& type = *node.input(i).quantization;
    if (description.role(i) != Role::kWeights || type.storage().bits() > 8 ||
        std::ranges::count(type.zero_points(), 0) !=
            std::ssize(type.zero_points()) ||
        (type.axis() && description.IndexOf(Role::kState) >= 0)) {
      return false;
    }
  }
  return node.output().quantization == nullptr;
}

}  // namespace

void HybridMultiplyAdd(const Node& node, const Operand& weights,
                       std::span<const float> values, std::span<float> sums) {
  std::vector<int16_t> steps(values.size());
  const float scale =
      Scale(weights) *
      QuantizeDynamically(values, node.attributes().asymmetric_quantize_inputs,
                          steps.data());
  const std::vector<int16_t> matrix = Codes<int16_t>(weights);
  for (size_t row = 0; row < sums.size(); ++row) {
    const int32_t sum = Dot(steps.data(), matrix.data() + row * steps.size(),
                            std::ssize(steps));
    sums[row] += static_cast<float>(sum) * scale;
  }
}

Prepared PrepareHybrid(const Node& node, Runtime /*runtime*/) {
  const OpDescription& description = *FindDescription(node.op->code);
  if (description.hybrid == HybridForm::kNone ||
      description.hybrid == HybridForm::kLookup ||
      !IsHybrid(node, description)) {
    return Kernel();
  }
  if (description.IndexOf(Role::kState) >= 0) {
    return reference::FindKernel(node.op->code);
  }
  return IntegerLayer(node).HasIntegerWeights() ? RunLayer : Kernel();
}

}  // namespace qcast::integer
