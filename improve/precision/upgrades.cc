#include "improve/precision/upgrades.h"

#include <algorithm>
#include <ranges>
#include <set>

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
      uses_(graph_),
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

bool Upgrades::Add(int index, Overrides& overrides) const {
  const std::optional<Level> level = NextLevel(index);
  if (!level) return false;
  const Operator& op = graph_.operators[index];
  const PrecisionOverride wanted = {
      op.code == OpCode::READ_VARIABLE ? Level::kFloat : *level, reason_};
  return overrides.emplace(Place(subgraph_, op.outputs[0]), wanted).second;
}

Overrides Upgrades::For(TensorId result) const {
  Overrides overrides;
  if (uses_.producer(result) != Uses::kNone)
    Add(uses_.producer(result), overrides);
  for (std::vector<TensorId> open = {result}; !open.empty();) {
    const TensorId id = open.back();
    open.pop_back();
    for (const int index : uses_.consumers(id)) {
      if (plan_.operators[index].precision != Precision::kInteger ||
          !Add(index, overrides))
        continue;
      const Operator& op = graph_.operators[index];
      if (const OpDescription* description = FindDescription(op.code);
          description != nullptr && description->shares_scale()) {
        std::ranges::copy(op.outputs, std::back_inserter(open));
      }
    }
  }
  return overrides;
}

std::vector<Overrides> Upgrades::All() const {
  std::vector<Overrides> all;
  for (int index = 0; index < std::ssize(graph_.operators); ++index) {
    if (Overrides own; Add(index, own)) all.push_back(std::move(own));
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

}  // namespace qcast
