#include "kernels/like_xnnpack.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "ir/geometry.h"
#include "ir/op_description.h"
#include "kernels/cpu/kernels.h"
#include "kernels/dispatch.h"
#include "kernels/float_twin.h"
#include "quant/dense.h"

namespace qcast {
namespace {

bool IsInt8(const Operand& operand) {
  return operand.type == ElementType::INT8 && operand.quantization != nullptr &&
         !operand.quantization->axis();
}

// XNNPACK multiplies a layer's whole sums by one float for each channel.
cpu::Rescaling RescalingOf(const Node& node) {
  const UniformType& type = *node.output().quantization;
  const Range clamp = *FusedClamp(node.attributes());
  cpu::Rescaling rescaling = {
      .steps = {
          static_cast<float>(type.Quantize(clamp.min) - type.zero_point()),
          static_cast<float>(type.Quantize(clamp.max) - type.zero_point())}};
  for (int c = 0; c < node.output().shape.back(); ++c) {
    rescaling.factors.push_back(node.input(0).quantization->scale() *
                                node.input(1).quantization->scale(c) /
                                type.scale());
  }
  return rescaling;
}

// An int8 layer on a float kernel, which sums whole numbers exactly up to 2^24.
class WholeSums {
 public:
  static bool Takes(const Node& node) {
    const OpDescription& description = *FindDescription(node.op->code);
    if (!description.has_weights() || !description.fuses_activation ||
        description.IndexOf(Role::kData) != 0 || !IsInt8(node.input(0)) ||
        !IsInt8(node.output()) || node.input(0).is_constant) {
      return false;
    }
    const Operand& weights = node.input(1);
    const int axis = description.weight_axis;
    return weights.is_constant && weights.type == ElementType::INT8 &&
           weights.quantization != nullptr &&
           weights.quantization->axis().value_or(axis) == axis &&
           std::ranges::count(weights.quantization->zero_points(), 0) ==
               std::ssize(weights.quantization->zero_points()) &&
           (!node.has_input(2) || (node.input(2).is_constant &&
                                   node.input(2).type == ElementType::INT32));
  }

  WholeSums(const Node& node, cpu::Rescaling rescaling, Workspace& workspace)
      : twin_(std::make_shared<FloatTwin>(node)),
        workspace_(&workspace),
        rescaling_(std::move(rescaling)) {
    for (int i = 1; node.has_input(i); ++i) {
      twin_->input(i).data =
          Dequantized(node.input(i), Steps(node.input(i)), *workspace_);
    }
    twin_->op.attributes.activation = Activation::NONE;
    twin_->kernel = PrepareExactFloat(twin_->node, *workspace_);
  }

  absl::Status operator()(const Node& node) {
    const Operand& input = node.input(0);
    const Operand& output = node.output();
    auto* steps = workspace_->float_copies[0].Reserve<float>(input.size());
    auto* sums = workspace_->float_copies[1].Reserve<float>(output.size());
    DequantizeDense(input.data, input.shape, Steps(input), steps);
    twin_->input(0).data = steps;
    twin_->node.outputs[0]->data = sums;
    QCAST_RETURN_IF_ERROR(twin_->kernel(twin_->node));
    const float* factors = rescaling_.factors.data();
    const size_t channels = rescaling_.factors.size();
    const float low = rescaling_.steps.min;
    const float high = rescaling_.steps.max;
    const float* end = sums + output.size();
    for (float* row = sums; row < end; row += channels) {
#pragma omp simd
      for (size_t c = 0; c < channels; ++c) {
        const float value = row[c] * factors[c];
        const float above = value > low ? value : low;
        row[c] = above < high ? above : high;
      }
    }
    QuantizeDense(sums, output.shape, Steps(output), output.data);
    return absl::OkStatus();
  }

 private:
  // The operand's type, with a scale of one.
  static UniformType Steps(const Operand& operand) {
    const UniformType& type = *operand.quantization;
    return *UniformType::PerTensor(type.storage(), 1, type.zero_point());
  }

  std::shared_ptr<FloatTwin> twin_;
  Workspace* workspace_;
  cpu::Rescaling rescaling_;
};

// An int8 ADD as XNNPACK computes it, with multipliers of 21 bits. Empty for
// scales that it declines, and for broadcasting.
Kernel PrepareFixedPointAdd(const Node& node) {
  const Operand& output = node.output();
  if (node.op->code != OpCode::ADD || !IsInt8(output)) return nullptr;
  const UniformType& type = *output.quantization;
  std::array<float, 2> ratios;
  for (const int i : {0, 1}) {
    if (!IsInt8(node.input(i)) || node.input(i).shape != output.shape) {
      return nullptr;
    }
    ratios[i] = node.input(i).quantization->scale() / type.scale();
    if (ratios[i] < 0x1p-10F || ratios[i] >= 0x1p8F) return nullptr;
  }
  cpu::FixedPointSum sum = {.shift = 20 - std::ilogb(std::ranges::max(ratios))};
  sum.offset = 1 << (sum.shift - 1);
  for (const int i : {0, 1}) {
    sum.factors[i] =
        static_cast<int32_t>(std::lrint(std::ldexp(ratios[i], sum.shift)));
    sum.offset -=
        sum.factors[i] *
        static_cast<int32_t>(node.input(i).quantization->zero_point());
  }
  const Range clamp = *FusedClamp(node.attributes());
  sum.zero_point = static_cast<int32_t>(type.zero_point());
  sum.lowest = static_cast<int32_t>(type.Quantize(clamp.min));
  sum.highest = static_cast<int32_t>(type.Quantize(clamp.max));
  return cpu::PrepareInt8Add(sum);
}

}  // namespace

absl::StatusOr<Kernel> PrepareLikeXnnpack(const Node& node,
                                          Workspace& workspace) {
  if (!WholeSums::Takes(node)) return PrepareFixedPointAdd(node);
  cpu::Rescaling rescaling = RescalingOf(node);
  const auto prepare = node.op->code == OpCode::DEPTHWISE_CONV_2D
                           ? cpu::PrepareInt8Depthwise
                           : cpu::PrepareInt8Direct;
  if (node.input(0).size() > 0 && node.input(1).size() > 0) {
    if (Kernel kernel = prepare(node, rescaling, workspace)) return kernel;
  }
  return WholeSums(node, std::move(rescaling), workspace);
}

}  // namespace qcast
