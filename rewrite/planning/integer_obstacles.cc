#include <algorithm>
#include <iterator>
#include <set>

#include "ir/match.h"
#include "ir/runnable.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {
namespace {

// The tensors whose ranges an integer form is made from.
std::vector<TensorId> NeededRanges(const Subgraph& graph, const Operator& op) {
  std::vector<TensorId> ids = InputsWithRole(op, Role::kData);
  for (const TensorId id : InputsWithRole(op, Role::kWeights)) {
    if (!graph.tensors[id].is_constant()) ids.push_back(id);
  }
  std::ranges::copy_if(op.outputs, std::back_inserter(ids), [&](TensorId id) {
    return graph.tensors[id].is_float();
  });
  if (const std::vector<TensorId> states = InputsWithRole(op, Role::kState);
      !states.empty()) {
    ids.push_back(states.back());
  }
  return ids;
}

// Whether a SCATTER_ND is sure to write no place twice.
bool HasDistinctPlaces(const Subgraph& graph, const Operator& op) {
  const auto indices = ConstantInts(graph, op.inputs[0]);
  const Shape& shape = graph.tensors[op.inputs[0]].shape;
  if (!indices || indices->empty() || shape.empty()) return false;
  std::set<std::vector<int64_t>> places;
  for (auto at = indices->begin(); at != indices->end(); at += shape.back()) {
    if (!places.emplace(at, at + shape.back()).second) return false;
  }
  return true;
}

// Empty if the target's integer kernel takes the operator.
std::string KernelObstacle(const Context& context, const Operator& op,
                           const StorageType& storage) {
  const Subgraph& graph = context.graph;
  const OpDescription* description = FindDescription(op.code);
  if (IsCustom(op.code)) return "a custom operator";
  if (description == nullptr) return "qcast knows no integer form of it";
  if (description->scale_rule == ScaleRule::kNoIntegerForm) {
    return "LiteRT has no integer kernel for it";
  }
  const Versions& versions = description->versions;
  if ((storage.bits() == 16 ? versions.int16 : versions.int8) == 0) {
    return absl::StrCat("LiteRT has no int", storage.bits(), " kernel for it");
  }
  const Target& target = context.options.target;
  if (const Form form = FormOf(storage); !target.Runs(op.code, form)) {
    return absl::StrCat("the target has no ", ToString(form), " kernel for it");
  }
  // Vela fails on slopes that are narrower than the input.
  if (storage.bits() == 16 && description->int16_needs_int8_slopes &&
      target.runtime == Runtime::kMicro) {
    return "only LiteRT takes the int8 slopes of its int16 form";
  }
  if (const absl::Status status = CheckRunnable(graph, op); !status.ok()) {
    return std::string(status.message());
  }
  if (!IsPlainFloat(graph, op)) return "its weights are quantized already";
  if (op.code == OpCode::SCATTER_ND && !HasDistinctPlaces(graph, op)) {
    return "it may add values in one place, and its integer sums wrap around";
  }
  const auto is_constant = [&](TensorId id) {
    return IsFloatConstant(graph, id);
  };
  if (!std::ranges::all_of(InputsWithRole(op, Role::kBias), is_constant)) {
    return "its bias is not a constant";
  }
  const bool takes_computed_weights =
      description->scale_rule == ScaleRule::kFree;
  if (!takes_computed_weights &&
      !std::ranges::all_of(InputsWithRole(op, Role::kWeights), is_constant)) {
    return "its weights are not constants";
  }
  return description->is_recurrent() ? RecurrentObstacle(context, op) : "";
}

// The most that one integer step can be for such values.
float LargestStep(const ScaleRules& rules, const StorageType& storage,
                  const Range& range) {
  const float step = range.width() * (rules.symmetric ? 2 : 1) /
                     static_cast<float>(storage.max() - storage.min());
  return std::max(step, static_cast<float>(rules.min_scale)) *
         (rules.power_of_two ? 2 : 1);
}

// Whether it reads random numbers, or what a little arithmetic made of them.
// Calibration has seen only one draw of those.
bool ReadsNoise(const Context& context, const Operator& op, int reach = 3) {
  return reach > 0 &&
         std::ranges::any_of(InputsWithRole(op, Role::kData), [&](TensorId id) {
           const int index = context.uses.producer(id);
           if (index == Uses::kNone) return false;
           const Operator& producer = context.graph.operators[index];
           const OpDescription* description = FindDescription(producer.code);
           return description != nullptr && !description->has_weights() &&
                  (description->is_random ||
                   ReadsNoise(context, producer, reach - 1));
         });
}

// Empty if the operator's values suit an integer kernel.
std::string ValueObstacle(const Context& context, const Operator& op,
                          const StorageType& storage) {
  const OpDescription& description = *FindDescription(op.code);
  if (ReadsNoise(context, op))
    return "its input is random, so its range is not known";
  for (const TensorId id : NeededRanges(context.graph, op)) {
    const TensorRange& range = context.ranges[id];
    if (!range.is_known()) return context.gap;
    if (range.has_sentinel && !range.is_mask &&
        description.scale_rule != ScaleRule::kSelects) {
      return "it computes with infinity";
    }
    const float step = LargestStep(context.rules(), storage, range.observed);
    if (description.needs_fine_input && step >= OpDescription::kCoarseScale) {
      return "its integer kernel fails on values this large";
    }
    if (description.needs_nonzero_divisor && id == op.inputs[1] &&
        range.observed.min <= step && range.observed.max >= -step) {
      return "its divisor may round to zero, which stops LiteRT";
    }
  }
  return "";
}

}  // namespace

std::string IntegerObstacle(const Context& context, const Operator& op,
                            const StorageType& storage) {
  const std::string obstacle = KernelObstacle(context, op, storage);
  return obstacle.empty() ? ValueObstacle(context, op, storage) : obstacle;
}

}  // namespace qcast::planning
