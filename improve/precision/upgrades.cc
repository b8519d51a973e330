#include "improve/precision/upgrades.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/status.h"
#include "improve/mean_errors.h"
#include "improve/precision/levels.h"
#include "ir/control_flow.h"
#include "ir/match.h"

namespace qcast {
namespace {

// An override is noted under the operator's result.
bool HoldsFloats(const Subgraph& graph, const Operator& op) {
  return !op.outputs.empty() && TouchesFloat(graph, op);
}

void AddCallees(const Model& model, const Operator& op,
                const PrecisionOverride& wanted, Overrides& overrides) {
  for (const int callee : CalledSubgraphs(op)) {
    for (const Operator& inner : model.subgraphs[callee].operators) {
      if (!HoldsFloats(model.subgraphs[callee], inner)) continue;
      overrides[{callee, inner.outputs[0]}] = {
          inner.code == OpCode::READ_VARIABLE ? Level::kFloat : wanted.level,
          wanted.reason};
      AddCallees(model, inner, wanted, overrides);
    }
  }
}

}  // namespace

Upgrades::Upgrades(const Candidate& candidate, int subgraph,
                   const SubgraphPlan& plan, std::string reason)
    : candidate_(candidate),
      subgraph_(subgraph),
      graph_(candidate.model.subgraphs[subgraph]),
      plan_(plan),
      reason_(std::move(reason)) {}

std::optional<Level> Upgrades::NextLevel(int index) const {
  const Operator& op = graph_.operators[index];
  const Precision precision = plan_.operators[index].precision;
  if (!HoldsFloats(graph_, op) ||
      (precision == Precision::kAsGiven && !IsControlFlow(op))) {
    return std::nullopt;
  }
  const Level now =
      candidate_.options.OverrideAt({subgraph_, op.outputs[0]}).level;
  std::optional<Level> next = FirstLevel(op.code, candidate_.options);
  if (next == Level::kFloatMath &&
      (now == Level::kFloatMath || precision == Precision::kWeightOnly ||
       precision == Precision::kFloat16Weights)) {
    next = Level::kFloat;
  }
  return next > now ? next : std::nullopt;
}

void Upgrades::Add(int index, Level level, Overrides& overrides) const {
  const Operator& op = graph_.operators[index];
  overrides[{subgraph_, op.outputs[0]}] = {
      op.code == OpCode::READ_VARIABLE ? Level::kFloat : level, reason_};
}

std::vector<Overrides> Upgrades::All() const {
  std::vector<Overrides> all;
  for (int index = 0; index < std::ssize(graph_.operators); ++index) {
    if (const auto level = NextLevel(index))
      Add(index, *level, all.emplace_back());
  }
  return all;
}

Overrides Completed(Overrides overrides, const Candidate& candidate,
                    int subgraph) {
  const Subgraph& graph = candidate.model.subgraphs[subgraph];
  const Uses uses(graph);
  const auto is_raised = [&](int index) {
    return index != Uses::kNone && !graph.operators[index].outputs.empty() &&
           overrides.contains({subgraph, graph.operators[index].outputs[0]});
  };
  std::set<int> between;
  for (int index = 0; index < std::ssize(graph.operators); ++index) {
    const Operator& op = graph.operators[index];
    const std::vector<TensorId> data = InputsWithRole(op, Role::kData);
    if (is_raised(index)) {
      AddCallees(candidate.model, op, overrides.at({subgraph, op.outputs[0]}),
                 overrides);
    } else if (!data.empty() && FindDescription(op.code)->shares_scale() &&
               std::ranges::all_of(data, [&](TensorId id) {
                 return is_raised(uses.producer(id)) ||
                        between.contains(uses.producer(id));
               })) {
      between.insert(index);
    }
  }
  for (const int index : between | std::views::reverse) {
    const Operator& op = graph.operators[index];
    const std::optional<Level> level = FirstLevel(op.code, candidate.options);
    if (level &&
        std::ranges::all_of(uses.consumers(op.outputs[0]), is_raised)) {
      overrides[{subgraph, op.outputs[0]}] = {*level,
                                              overrides.begin()->second.reason};
    }
  }
  return overrides;
}

absl::StatusOr<Candidate> Raised(Candidate candidate, int subgraph,
                                 const Overrides& overrides) {
  if (overrides.empty()) return candidate;
  for (const auto& [place, wanted] : Completed(overrides, candidate, subgraph))
    candidate.options.overrides[place] = wanted;
  QCAST_RETURN_IF_ERROR(CorrectMeanErrors(candidate, subgraph));
  return candidate;
}

}  // namespace qcast
