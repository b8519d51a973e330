#include <algorithm>
#include <cmath>

#include "ir/control_flow.h"
#include "ir/match.h"
#include "quant/choose.h"
#include "quant/float16.h"
#include "rewrite/chunks.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {
namespace {

// A constant that is no layer's weights is worth a DEQUANTIZE from this size.
constexpr int64_t kLeastStoredElements = 1024;

// From a channel's sums to its codes. Qualcomm's NPU saturates at the far
// smaller ones of dead channels. At this one, a weight's step moves the output
// by at most half a step, even in int16.
constexpr double kLeastMultiplier = 0x1p-16;

bool RunsPerAxis(const Context& context, OpCode code, Form form) {
  return context.options.target.Host(code, form).AllowsPerAxis(code, form);
}

// Blocks and int2 need all their codes. Elsewhere some kernel corrupts the
// lowest.
StorageType WeightStorage(const WeightFormat& format) {
  const StorageType whole =
      *StorageType::Create(format.bits, /*is_signed=*/true);
  return format.block > 0 || format.bits == 2 ? whole : whole.Narrow();
}

// `axis` is nothing for a kernel that takes one scale.
WeightTypeOptions TypeOptions(const Context& context, const Tensor& weights,
                              const WeightFormat& format,
                              std::optional<int> axis) {
  WeightTypeOptions options = {
      .storage = WeightStorage(format),
      .rules = context.rules(),
      .block = format.block,
      .is_symmetric = format.is_symmetric,
      .searches = format.bits < 8 && context.options.searches_scales};
  if (format.granularity == Granularity::kAxis && format.block == 0 && axis &&
      weights.rank() >= 2 && *axis >= 0 && *axis < weights.rank() &&
      weights.shape[*axis] > 1) {
    options.axis = axis;
  }
  const auto importance = context.options.importance.find(ConstantKey(weights));
  if (importance != context.options.importance.end()) {
    options.importance = importance->second;
  }
  return options;
}

// Such weights are exact with one scale, and more would only take room.
bool HasOneSymmetricScale(const Tensor& weights) {
  const std::optional<UniformType>& grid = weights.grid;
  return grid && !grid->axis() &&
         grid->storage().Whole() == StorageType::Int8() &&
         grid->zero_point() == 0 &&
         FindExtremes(weights.values<float>()).range.min >
             grid->Dequantize(-128);
}

// Weights that came quantized lose nothing if each scale divides their own.
absl::StatusOr<UniformType> ChooseType(const Tensor& weights,
                                       const WeightTypeOptions& options,
                                       int threads) {
  const std::optional<UniformType>& grid = weights.grid;
  const bool is_narrow = options.storage.bits() < 8;
  if (is_narrow && grid && grid->storage() == options.storage &&
      grid->axis() == options.axis && grid->block_size() == options.block) {
    return options.block > 0 ? *grid : WeightTypeOf(grid->scales(), options);
  }
  QCAST_ASSIGN_OR_RETURN(const UniformType fresh,
                         ChooseInChunks(weights, options, threads));
  if (!grid || is_narrow || !options.is_symmetric || grid->block_size() > 0 ||
      (grid->axis() && grid->axis() != fresh.axis())) {
    return fresh;
  }
  std::vector<double> scales = fresh.scales();
  for (int64_t c = 0; c < std::ssize(scales); ++c) {
    const double parts = std::floor(grid->scale(c) / scales[c] * (1 + 1e-6));
    if (parts >= 1) scales[c] = grid->scale(c) / parts;
  }
  QCAST_ASSIGN_OR_RETURN(
      const UniformType exact,
      WeightTypeOf(scales, {.storage = fresh.storage(), .axis = fresh.axis()}));
  return options.rules.Check(exact).ok() ? exact : fresh;
}

// Whether the scales are neither at float16's top nor all near its bottom.
bool FitsFloat16(const UniformType& type) {
  const float largest =
      FromFloat16(std::ranges::max(type.block_scales().As<uint16_t>()));
  Evict(type.block_scales().view());
  return largest >= 0x1p-18F && largest < 0x1p15F;
}

absl::StatusOr<UniformType> StoredType(const Context& context,
                                       const Tensor& weights,
                                       WeightFormat format,
                                       std::optional<int> axis) {
  const WeightTypeOptions options = TypeOptions(context, weights, format, axis);
  if (!options.axis) format.granularity = Granularity::kTensor;
  auto& known = context.known_types[ConstantKey(weights)];
  for (const auto& [other, type] : known) {
    if (other == format && type.axis() == options.axis && !weights.grid) {
      return type;
    }
  }
  QCAST_ASSIGN_OR_RETURN(const UniformType type,
                         ChooseType(weights, options, context.options.threads));
  known.emplace_back(format, type);
  return type;
}

// Whether 32 bits hold every sum of int16 inputs. They are over ten times as
// fast as 64.
bool FitsInt32(const Tensor& weights, int axis, const UniformType& type,
               std::span<const float> bias, double input_scale) {
  const ChannelLayout layout(weights.shape, axis);
  std::vector<double> sums(layout.channels);
  layout.ForEachRun([&](int64_t offset, int64_t channel) {
    for (const float value :
         weights.values<float>().subspan(offset, layout.run)) {
      sums[channel] += 32768.0 * static_cast<double>(
                                     std::abs(type.Quantize(value, channel)));
    }
  });
  for (int64_t c = 0; c < std::min<int64_t>(layout.channels, std::ssize(bias));
       ++c) {
    sums[c] += std::abs(bias[c]) / (input_scale * type.scale(c)) + 1;
  }
  return std::ranges::all_of(sums, [](double sum) { return sum < 0x1p31; });
}

// The axis of a constant's channels, if the input is weights or a table.
std::optional<int> StoredAxis(const Model& model, const Subgraph& graph,
                              const Operator& op, int input) {
  const Tensor& constant = graph.tensors[op.inputs[input]];
  if (const OpDescription* description = FindDescription(op.code)) {
    if (description->role(input) == Role::kWeights) {
      return WeightAxis(op, constant.rank());
    }
    const bool is_table = input == 0 && (op.code == OpCode::GATHER ||
                                         op.code == OpCode::GATHER_ND);
    // Whole numbers may be ids, which must stay exact.
    if (is_table && constant.num_elements() >= kLeastStoredElements &&
        std::ranges::any_of(constant.values<float>(),
                            [](float x) { return x != std::floor(x); })) {
      return 0;
    }
    if (op.code == OpCode::BATCH_MATMUL) {
      return constant.rank() - (op.attributes.adj_x ? 1 : 2);
    }
    return std::nullopt;
  }
  // What a call hands on is weights if the subgraph uses it so.
  for (const int index : CalledSubgraphs(op)) {
    const Subgraph& callee = model.subgraphs[index];
    const int position =
        input - static_cast<int>(op.inputs.size() - callee.inputs.size());
    for (const Operator& inner : callee.operators) {
      if (position >= 0 &&
          std::ranges::count(InputsWithRole(inner, Role::kWeights),
                             callee.inputs[position]) > 0) {
        return WeightAxis(inner, constant.rank());
      }
    }
  }
  return std::nullopt;
}

bool HasHybridKernel(const Context& context, const Operator& op) {
  const Subgraph& graph = context.graph;
  if (!IsPlainFloat(graph, op) ||
      !context.options.target.Runs(op.code, Form::kHybrid) ||
      !std::ranges::all_of(
          InputsWithRole(op, Role::kWeights),
          [&](TensorId id) { return IsFloatConstant(graph, id); })) {
    return false;
  }
  const Tensor& input = graph.tensors[op.inputs[0]];
  const Tensor& weights =
      graph.tensors[InputsWithRole(op, Role::kWeights).at(0)];
  if (op.code == OpCode::BATCH_MATMUL) {
    return weights.rank() == 2 && !op.attributes.adj_x;
  }
  // The hybrid kernel of a grouped convolution fails on a single scale.
  return op.code != OpCode::CONV_2D ||
         (input.rank() == 4 && weights.rank() == 4 &&
          input.shape[3] == weights.shape[3]);
}

void PlanFloat16(const Context& context, const Operator& op,
                 OperatorPlan& step) {
  const OpDescription* description = FindDescription(op.code);
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    if (!IsFloatConstant(context.graph, op.inputs[i])) continue;
    const Tensor& constant = context.graph.tensors[op.inputs[i]];
    const bool is_bias =
        description != nullptr && description->role(i) == Role::kBias;
    const bool is_large = description != nullptr &&
                          HoldsValues(description->role(i)) &&
                          constant.num_elements() >= kLeastStoredElements;
    if (!is_bias && !is_large &&
        !StoredAxis(context.model, context.graph, op, i)) {
      continue;
    }
    const Extremes extremes = FindExtremesInChunks(constant);
    if (extremes.has_sentinel || extremes.range.magnitude() > kLargestFloat16) {
      step.reason = "a constant of it is beyond float16";
      continue;
    }
    step.precision = Precision::kFloat16Weights;
    step.float16_inputs.push_back(i);
  }
}

}  // namespace

absl::Status PlanIntegerWeights(const Context& context, const Operator& op,
                                OperatorPlan& step) {
  const OpDescription& description = *FindDescription(op.code);
  const int index = description.IndexOf(Role::kWeights);
  if (step.inputs[index]) return absl::OkStatus();
  const UniformType& input = *step.inputs[description.IndexOf(Role::kData)];
  const bool is_int16 = input.storage().bits() == 16;
  const int bias_index = description.IndexOf(Role::kBias);
  const TensorId bias = op.input(bias_index);
  Tensor weights = context.graph.tensors[op.inputs[index]];
  const int axis = WeightAxis(op, weights.rank());
  const WeightFormat format = FitFormat(context, op, weights, axis, step);
  const bool is_constant = weights.is_constant();
  if (!is_constant) {
    const Range& range = context.ranges[op.inputs[index]].observed;
    weights = MakeConstant("", ElementType::FLOAT32, {2},
                           std::vector{range.min, range.max});
  }
  const bool per_axis =
      description.per_axis_when_integer &&
      RunsPerAxis(context, op.code, FormOf(input.storage())) &&
      (format.bits < 8 || !HasOneSymmetricScale(weights));
  WeightTypeOptions options = TypeOptions(
      context, weights, format, per_axis ? std::optional(axis) : std::nullopt);
  options.input_scale = input.scale();
  if (context.options.target.Demands(op.code, Limit::kNarrowBias)) {
    const double output_scale = context.ranges[op.outputs[0]].chosen.width() /
                                std::ldexp(1, input.storage().bits());
    options.rules.min_scale =
        std::clamp(kLeastMultiplier * output_scale / input.scale(),
                   options.rules.min_scale, options.rules.max_scale);
  } else if (is_int16) {
    options.input_scale *= 0x1p15;  // LiteRT's 64-bit sums hold 47 bits.
  }
  if (context.options.target.Demands(op.code, Limit::kSameWidth)) {
    options.storage = input.storage().Narrow();
  }
  if (bias != kNoTensor) {
    options.bias = context.graph.tensors[bias].values<float>();
  }
  QCAST_ASSIGN_OR_RETURN(const UniformType type,
                         ChooseType(weights, options, context.options.threads));
  step.inputs[index] = type;
  if (bias == kNoTensor) return absl::OkStatus();
  // A recipe means the types that ai-edge-quantizer gives.
  const bool has_int32_bias =
      !is_int16 ||
      (is_constant && context.options.recipe == nullptr &&
       !description.int16_needs_wide_bias &&
       !context.options.target.Demands(op.code, Limit::kInt64Bias) &&
       FitsInt32(weights, axis, type, options.bias, input.scale()));
  QCAST_ASSIGN_OR_RETURN(
      step.inputs[bias_index],
      BiasType(input, type,
               has_int32_bias ? StorageType::Int32() : StorageType::Int64()));
  return absl::OkStatus();
}

absl::Status PlanStoredWeights(const Context& context, const Operator& op,
                               OperatorPlan& step) {
  const Treatment& treatment = step.treatment;
  if (treatment.mode == Mode::kFloat16) {
    PlanFloat16(context, op, step);
    return absl::OkStatus();
  }
  // In any mode, a lookup reads its table as it is stored, which saves memory,
  // and a hybrid operator goes on computing what it did. Activations whose
  // loss nothing can measure are not rounded.
  const bool wants_hybrid =
      (treatment.mode != Mode::kWeightOnly && step.reason != kUnmeasurable &&
       context.OverrideOf(op).level <= Level::kInt8Weights) ||
      (op.code == OpCode::EMBEDDING_LOOKUP && treatment.weights.is_symmetric) ||
      op.was_hybrid;
  const bool is_hybrid = wants_hybrid && HasHybridKernel(context, op);
  const Target& target = context.options.target;
  // One scale for all channels would lose more than it is worth.
  if (!is_hybrid && treatment.mode != Mode::kWeightOnly &&
      !target.AllowsPerAxis(OpCode::DEQUANTIZE, Form::kWeightOnly) &&
      target.Allows(OpCode::DEQUANTIZE, Form::kFloat16)) {
    if (!InputsWithRole(op, Role::kWeights).empty()) {
      PlanFloat16(context, op, step);
    }
    return absl::OkStatus();
  }
  if (!is_hybrid && !target.Runs(OpCode::DEQUANTIZE, Form::kWeightOnly)) {
    return absl::OkStatus();
  }
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    if (!IsFloatConstant(context.graph, op.inputs[i])) continue;
    const Tensor& weights = context.graph.tensors[op.inputs[i]];
    const std::optional<int> axis =
        StoredAxis(context.model, context.graph, op, i);
    if (!axis || weights.num_elements() == 0) continue;
    const OpDescription* description = FindDescription(op.code);
    const bool is_weights =
        description != nullptr && description->role(i) == Role::kWeights;
    if (!is_weights &&
        (is_hybrid || FindExtremesInChunks(weights).has_sentinel)) {
      continue;
    }
    step.precision = is_hybrid ? Precision::kHybrid : Precision::kWeightOnly;
    WeightFormat format = FitFormat(context, op, weights, *axis, step);
    // With one scale, LiteRT's hybrid convolution spends half its steps on a
    // sign.
    const bool per_axis =
        is_hybrid
            ? RunsPerAxis(context, op.code, Form::kHybrid)
            : RunsPerAxis(context, OpCode::DEQUANTIZE, Form::kWeightOnly) &&
                  (format.bits < 8 || !HasOneSymmetricScale(weights));
    const std::optional<int> channels = per_axis ? axis : std::nullopt;
    QCAST_ASSIGN_OR_RETURN(step.inputs[i],
                           StoredType(context, weights, format, channels));
    if (format.block > 0 && !FitsFloat16(*step.inputs[i])) {
      step.fallback = "int8, as the scales of blocks would be beyond float16";
      QCAST_ASSIGN_OR_RETURN(step.inputs[i],
                             StoredType(context, weights, {}, channels));
    }
  }
  return absl::OkStatus();
}

}  // namespace qcast::planning
