#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "base/disjoint_sets.h"
#include "ir/control_flow.h"
#include "ir/geometry.h"
#include "ir/match.h"
#include "ir/walk.h"
#include "rewrite/masks.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {
namespace {

constexpr const char* kMixesRanges =
    "it puts values of unlike range into one tensor";

constexpr const char* kUnlikeColumns =
    "its input has columns of unlike size, which one scale would lose";

// Convolutions and matrix products divide the other operators into regions,
// such as a transformer's residuals and norms.
bool IsArithmetic(const Context& context, const Operator& op) {
  return IsPlainFloat(context.graph, op) &&
         !FindDescription(op.code)->has_weights() &&
         op.code != OpCode::QUANTIZE;
}

DisjointSets FindRegions(const Context& context) {
  const std::vector<Operator>& operators = context.graph.operators;
  DisjointSets regions(static_cast<int>(operators.size()));
  for (int index = 0; index < std::ssize(operators); ++index) {
    if (!IsArithmetic(context, operators[index])) continue;
    for (const TensorId id : InputsWithRole(operators[index], Role::kData)) {
      const int producer = context.uses.producer(id);
      if (producer != Uses::kNone &&
          IsArithmetic(context, operators[producer])) {
        regions.Join(producer, index);
      }
    }
  }
  return regions;
}

bool MixesUnlikeRanges(const Context& context, const Operator& op) {
  if (op.code == OpCode::MUL) {
    const auto match = MatchConstantOperand(context.graph, op);
    return match && MagnitudeRatio(context.graph.tensors[match->constant]) >
                        kUnlikeRanges;
  }
  if (op.code == OpCode::ADD || op.code == OpCode::SUB) {
    const auto match = MatchConstantOperand(context.graph, op);
    if (!match) return false;
    const Range offsets = context.ranges[match->constant].observed;
    return offsets.max - offsets.min >
           kUnlikeRanges * context.ranges[match->computed].observed.width();
  }
  const float whole = context.ranges[op.outputs[0]].observed.width();
  return FindDescription(op.code)->variadic &&
         std::ranges::any_of(op.inputs, [&](TensorId id) {
           const float part = context.ranges[id].observed.width();
           return part > 0 && part * kUnlikeRanges < whole;
         });
}

// Whether it takes columns of unlike size, or with a large offset, to one size.
bool NormalizesColumns(const Context& context, const Operator& op) {
  const auto match = MatchConstantOperand(context.graph, op);
  if (!match) return false;
  if (op.code == OpCode::MUL) {
    // A window or a mask has unlike factors too, but along another axis or for
    // columns that are alike.
    const std::vector<float>& widths =
        context.ranges[match->computed].column_widths;
    return MixesUnlikeRanges(context, op) &&
           (widths.empty() || std::ranges::max(widths) >
                                  kUnlikeRanges * std::ranges::min(widths));
  }
  const float after = context.ranges[op.outputs[0]].observed.width();
  return (op.code == OpCode::ADD || op.code == OpCode::SUB) && after > 0 &&
         context.ranges[match->computed].observed.width() >
             kUnlikeRanges * after;
}

// The same for a first layer, into whose weights the normalization is folded:
// whether one scale for all columns adds far more noise than one for each
// would.
bool WeighsUnlikeColumns(const Context& context, const Operator& op) {
  if ((op.code != OpCode::FULLY_CONNECTED && op.code != OpCode::CONV_2D) ||
      !IsFloatConstant(context.graph, op.inputs[1])) {
    return false;
  }
  const std::vector<float>& widths = context.ranges[op.inputs[0]].column_widths;
  const Tensor& weights = context.graph.tensors[op.inputs[1]];
  if (widths.empty() || weights.rank() == 0 ||
      weights.shape.back() != std::ssize(widths)) {
    return false;
  }
  const double widest = std::ranges::max(widths);
  double shared = 0;
  double own = 0;
  for (size_t i = 0; const double weight : weights.values<float>()) {
    const double width = widths[i++ % widths.size()];
    // Zero is exact at any scale.
    if (width > 0) shared += weight * weight * widest * widest;
    own += weight * weight * width * width;
  }
  return shared > kUnlikeRanges * kUnlikeRanges * own;
}

// By tensor: whether it holds floats that grow with a position: an integer
// input that is so named, or what RANGE counts.
std::vector<bool> FindPositions(const Subgraph& graph) {
  std::vector<bool> grows(graph.tensors.size());
  for (const TensorId id : graph.inputs) {
    const Tensor& input = graph.tensors[id];
    grows[id] =
        !input.is_float() && !input.quantization && IsPosition(input.name);
  }
  for (const Operator& op : graph.operators) {
    const OpDescription* description = FindDescription(op.code);
    const bool is_bounded = description == nullptr || op.code == OpCode::SIN ||
                            op.code == OpCode::COS ||
                            description->scale_rule == ScaleRule::kFixed ||
                            description->scale_rule == ScaleRule::kNoOutput;
    const bool passes =
        op.code == OpCode::RANGE ||
        (!is_bounded && AnyMarked(InputsWithRole(op, Role::kData), grows));
    for (const TensorId id : op.outputs) grows[id] = passes;
  }
  for (size_t id = 0; id < grows.size(); ++id) {
    grows[id] = grows[id] && graph.tensors[id].is_float();
  }
  return grows;
}

// For an operator before the first layer.
std::string HeadHazard(const Context& context, const Operator& op) {
  if (NormalizesColumns(context, op)) return kUnlikeColumns;
  const bool is_unmeasured = std::ranges::any_of(
      context.uses.consumers(op.outputs[0]), [&](int index) {
        const Operator& reader = context.graph.operators[index];
        return FindDescription(reader.code) == nullptr &&
               !IsControlFlow(reader) && !IsVariableAccess(reader);
      });
  return is_unmeasured ? "it only feeds an operator that qcast cannot run" : "";
}

// Whether it adds, or chooses between, ordinary values and huge ones.
bool AppliesMask(const Context& context, const Operator& op) {
  if (op.code != OpCode::ADD && op.code != OpCode::SUB &&
      op.code != OpCode::SELECT && op.code != OpCode::SELECT_V2) {
    return false;
  }
  const std::vector<TensorId> data = InputsWithRole(op, Role::kData);
  const float first = context.ranges[data[0]].observed.magnitude();
  const float second = context.ranges[data[1]].observed.magnitude();
  return std::max(first, second) >
         std::max(kMaskMagnitude, kUnlikeRanges * std::min(first, second));
}

// LiteRT's integer kernel rounds the ratio of the sizes to ten bits, so its
// sampling drifts across the image.
bool ResizeDrifts(const Subgraph& graph, const Operator& op) {
  constexpr double kNoticeablePixels = 0.02;
  const Shape& from = graph.tensors[op.inputs[0]].shape;
  const Shape& to = graph.tensors[op.outputs[0]].shape;
  if (op.code != OpCode::RESIZE_BILINEAR || from.size() != 4 ||
      to.size() != 4) {
    return false;
  }
  return std::ranges::any_of(std::array{1, 2}, [&](int axis) {
    if (to[axis] == 0) return false;
    const auto ratio = ResizeRatio::Of(op.attributes, from[axis], to[axis]);
    const double error =
        static_cast<double>(ratio.FixedStep()) / ResizeRatio::kUnit -
        static_cast<double>(ratio.input) / ratio.output;
    return to[axis] * std::abs(error) > kNoticeablePixels;
  });
}

std::string FixedOutputHazard(const Context& context, const Operator& op) {
  const UniformType type =
      *FixedOutputType(*FindDescription(op.code), context.options.activations);
  const Range seen = context.ranges[op.outputs[0]].observed;
  if (seen.empty()) return "";
  if (seen.min < type.range().min - 2 * type.scale()) {
    return absl::StrCat("its integer output saturates at ", type.range().min,
                        ", and reaches ", seen.min);
  }
  return seen.magnitude() < kUnlikeRanges * type.scale()
             ? "its output would span only a few integer steps"
             : "";
}

std::string ArithmeticHazard(const Context& context, const Operator& op,
                             bool is_tail) {
  const OpDescription& description = *FindDescription(op.code);
  if (op.code == OpCode::DIV) {
    return "its integer kernel fails on a quotient of under one step";
  }
  // Far from zero, a logarithm is nearly a line.
  const Range& operand = context.ranges[op.inputs[0]].observed;
  const bool is_gentle =
      op.code == OpCode::LOG && 4 * operand.min > operand.max;
  if (description.is_fragile && !is_gentle)
    return "it magnifies rounding errors";
  const bool has_sentinel =
      std::ranges::any_of(InputsWithRole(op, Role::kData), [&](TensorId id) {
        return context.ranges[id].has_sentinel || context.ranges[id].is_mask;
      });
  if (AppliesMask(context, op) ||
      (has_sentinel && description.scale_rule != ScaleRule::kSelects)) {
    return "it computes with a mask or infinity";
  }
  // Before more weights, the parts would have to share a scale anyway.
  if (is_tail && MixesUnlikeRanges(context, op)) return kMixesRanges;
  if (op.code == OpCode::SOFTMAX && !is_tail) {
    return "attention weights need finer steps than its integer output has";
  }
  return description.scale_rule == ScaleRule::kFixed && is_tail
             ? FixedOutputHazard(context, op)
             : "";
}

bool NeedsExactInput(const Subgraph& graph, const Operator& op) {
  if (op.code != OpCode::CAST) {
    return op.code == OpCode::SIN || op.code == OpCode::COS;
  }
  const ElementType type = graph.tensors[op.outputs[0]].type;
  return type == ElementType::INT32 || type == ElementType::INT64;
}

}  // namespace

std::vector<Hazard> FindHazards(const Context& context) {
  const std::vector<Operator>& operators = context.graph.operators;
  const std::vector<bool> is_tail = FindTail(context.graph);
  const std::vector<bool> is_head = FindHead(context.graph);
  const std::vector<bool> has_positions = FindPositions(context.graph);
  // There, equalization gives each layer a MUL that evens out its columns.
  const bool has_norms =
      std::ranges::any_of(operators, [&](const Operator& op) {
        return IsArithmetic(context, op) &&
               FindDescription(op.code)->is_fragile && !is_tail[op.outputs[0]];
      });
  DisjointSets regions = FindRegions(context);
  std::vector<Hazard> hazards(operators.size());
  std::vector<std::string> sources(operators.size());  // By region.
  for (int index = 0; index < std::ssize(operators); ++index) {
    const Operator& op = operators[index];
    if (op.code == OpCode::EMBEDDING_LOOKUP &&
        context.options.target.Runs(op.code, Form::kHybrid)) {
      hazards[index].reason = "in float, each row of its table has a scale";
    }
    if (AnyMarked(op.outputs, context.is_front)) {
      hazards[index] = {kFrontEndReason, true, /*needs_float_weights=*/true};
      continue;
    }
    if (AnyMarked(op.inputs, has_positions)) {
      hazards[index] = {"positions may run past those of the samples", true};
    } else if (!has_norms && WeighsUnlikeColumns(context, op)) {
      hazards[index] = {kUnlikeColumns, true, /*needs_float_weights=*/true};
      // Nor may what comes before it round them.
      const int producer = context.uses.producer(op.inputs[0]);
      if (producer != Uses::kNone &&
          IsArithmetic(context, operators[producer])) {
        sources[regions.Root(producer)] = op.name();
      }
    }
    if (!IsArithmetic(context, op)) continue;
    std::string reason = ArithmeticHazard(context, op, is_tail[op.outputs[0]]);
    if (reason.empty() && is_head[op.outputs[0]])
      reason = HeadHazard(context, op);
    if (ResizeDrifts(context.graph, op)) {
      hazards[index] = {
          "LiteRT's integer kernel samples the wrong places at this ratio of "
          "sizes",
          true};
    }
    if (reason.empty()) continue;
    if (const auto& io = context.options.io;
        io && io->bits() == 8 && reason == kMixesRanges) {
      // A wide operator inside the tail does hold them.
      if (context.OverrideOf(op).level != Level::kNone &&
          op.code != OpCode::CONCATENATION)
        continue;
      hazards[index].warning =
          absl::StrCat(Describe(context.graph, op), ": ", reason,
                       ", and an 8-bit output loses the small ones. Use --io "
                       "int16 or float.");
      continue;
    }
    hazards[index] = {reason, true};
    std::string& source = sources[regions.Root(index)];
    if (source.empty()) source = op.name();
  }
  for (int index = 0; index < std::ssize(operators); ++index) {
    const std::string& source = sources[regions.Root(index)];
    // A cache is updated as it is stored.
    if (hazards[index].reason.empty() && !source.empty() &&
        !context.IsIntegerState(operators[index].outputs[0])) {
      hazards[index].reason =
          absl::StrCat("it works together with a float ", source);
    }
  }
  return hazards;
}

std::vector<bool> FindExact(const Subgraph& graph) {
  const std::vector<bool> is_head = FindHead(graph);
  std::vector<bool> is_exact(graph.tensors.size());
  for (const Operator& op : graph.operators | std::views::reverse) {
    if (!NeedsExactInput(graph, op) && !AnyMarked(op.outputs, is_exact)) {
      continue;
    }
    for (const TensorId id : op.inputs) {
      if (id != kNoTensor && is_head[id] && graph.tensors[id].is_float() &&
          !graph.tensors[id].is_constant()) {
        is_exact[id] = true;
      }
    }
  }
  return is_exact;
}

bool TouchesExact(const Context& context, const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  // Features may share a tensor with ids, whose size would drown them.
  return description != nullptr &&
         description->scale_rule != ScaleRule::kNoIntegerForm &&
         (AnyMarked(op.outputs, context.is_exact) ||
          (!description->has_weights() &&
           AnyMarked(op.inputs, context.is_exact)));
}

}  // namespace qcast::planning
