#include <algorithm>
#include <numeric>

#include "rewrite/match.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {
namespace {

float Width(const Range& range) {
  return std::max(range.max, 0.0F) - std::min(range.min, 0.0F);
}

// Convolutions and matrix products always become integer. They divide the other
// operators into regions, such as a transformer's residuals and norms.
bool IsArithmetic(const Context& context, const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  return description != nullptr && !description->has_weights() &&
         IsPlainFloat(context.graph, op) && op.code != OpCode::QUANTIZE;
}

std::vector<int> FindRegions(const Context& context) {
  const std::vector<Operator>& operators = context.graph.operators;
  std::vector<int> regions(operators.size());
  std::iota(regions.begin(), regions.end(), 0);
  const auto root = [&](int index) {
    while (regions[index] != index) {
      index = regions[index] = regions[regions[index]];
    }
    return index;
  };
  for (int index = 0; index < std::ssize(operators); ++index) {
    if (!IsArithmetic(context, operators[index])) continue;
    for (const TensorId id : InputsWithRole(operators[index], Role::kData)) {
      const int producer = context.uses.producer(id);
      if (producer != Uses::kNone &&
          IsArithmetic(context, operators[producer])) {
        regions[root(producer)] = root(index);
      }
    }
  }
  for (int index = 0; index < std::ssize(operators); ++index) {
    regions[index] = root(index);
  }
  return regions;
}

bool MixesUnlikeRanges(const Context& context, const Operator& op) {
  if (op.code == OpCode::MUL) {
    const auto match = MatchConstantOperand(context.graph, op);
    return match &&
           Spread(context.graph.tensors[match->constant]) > kUnlikeRanges;
  }
  const float whole = Width(context.ranges[op.outputs[0]].observed);
  return FindDescription(op.code)->variadic &&
         std::ranges::any_of(op.inputs, [&](TensorId id) {
           const float part = Width(context.ranges[id].observed);
           return part > 0 && part * kUnlikeRanges < whole;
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
  const bool is_linear =
      op.code == OpCode::DIV && IsFloatConstant(context.graph, op.inputs[1]);
  if (description.is_fragile && !is_linear) {
    return "it magnifies rounding errors";
  }
  const bool has_sentinel =
      std::ranges::any_of(InputsWithRole(op, Role::kData), [&](TensorId id) {
        return context.ranges[id].has_sentinel || context.ranges[id].is_mask;
      });
  if (has_sentinel && description.scale_rule != ScaleRule::kSelects) {
    return "it computes with a mask or infinity";
  }
  // Before more weights, the parts would have to share a scale anyway.
  if (is_tail && MixesUnlikeRanges(context, op)) {
    return "it puts values of unlike range into one tensor";
  }
  if (op.code == OpCode::SOFTMAX && !is_tail) {
    return "attention weights need finer steps than its integer output has";
  }
  return description.scale_rule == ScaleRule::kFixed && is_tail
             ? FixedOutputHazard(context, op)
             : "";
}

}  // namespace

std::vector<Hazard> FindHazards(const Context& context) {
  const std::vector<Operator>& operators = context.graph.operators;
  const std::vector<bool> is_tail = FindTail(context.graph);
  const std::vector<int> regions = FindRegions(context);
  std::vector<Hazard> hazards(operators.size());
  std::vector<std::string> sources(operators.size());  // By region.
  for (size_t index = 0; index < operators.size(); ++index) {
    const Operator& op = operators[index];
    if (op.code == OpCode::EMBEDDING_LOOKUP) {
      hazards[index].reason = "in float, each row of its table has a scale";
    }
    if (!IsArithmetic(context, op)) continue;
    const std::string reason =
        ArithmeticHazard(context, op, is_tail[op.outputs[0]]);
    if (reason.empty()) continue;
    hazards[index] = {reason, true};
    if (sources[regions[index]].empty()) sources[regions[index]] = op.name();
  }
  for (size_t index = 0; index < operators.size(); ++index) {
    const std::string& source = sources[regions[index]];
    if (hazards[index].reason.empty() && !source.empty()) {
      hazards[index].reason =
          absl::StrCat("it works together with a float ", source);
    }
  }
  return hazards;
}

}  // namespace qcast::planning
