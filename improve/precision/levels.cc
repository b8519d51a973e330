#include "improve/precision/levels.h"

#include <algorithm>

#include "improve/precision/cost_model.h"
#include "ir/match.h"

namespace qcast {
namespace {

bool HasConstantWeights(const Subgraph& graph, const Operator& op) {
  return std::ranges::any_of(
      InputsWithRole(op, Role::kWeights),
      [&](TensorId id) { return graph.tensors[id].is_constant(); });
}

// The operators without weights that are joined to this one by float tensors.
std::vector<int> Region(const Subgraph& graph, const Uses& uses, int first,
                        std::vector<bool>& is_seen) {
  std::vector<int> region;
  std::vector<int> open = {first};
  while (!open.empty()) {
    const int index = open.back();
    open.pop_back();
    if (index == Uses::kNone || is_seen[index]) continue;
    const Operator& op = graph.operators[index];
    if (!IsPlainFloat(graph, op) || HasConstantWeights(graph, op)) continue;
    is_seen[index] = true;
    region.push_back(index);
    for (const auto* ids : {&op.inputs, &op.outputs}) {
      for (const TensorId id : *ids) {
        if (id == kNoTensor || !graph.tensors[id].is_float() ||
            graph.tensors[id].is_constant()) {
          continue;
        }
        open.push_back(uses.producer(id));
        std::ranges::copy(uses.consumers(id), std::back_inserter(open));
      }
    }
  }
  return region;
}

// By operator: whether it is part of the arithmetic around a FULLY_CONNECTED,
// such as a residual, an activation or attention.
std::vector<bool> FindBetweenProducts(const Subgraph& graph,
                                      const SubgraphPlan& plan) {
  const std::vector<Operator>& operators = graph.operators;
  const std::vector<bool> is_tail = FindTail(graph);
  const Uses uses(graph);
  std::vector<bool> is_between(operators.size());
  std::vector<bool> is_seen(operators.size());
  if (!HasHazardInBody(graph, plan)) return is_between;
  const auto computes = [&](int index) {
    return FindDescription(operators[index].code)->scale_rule !=
               ScaleRule::kSelects &&
           !is_tail[operators[index].outputs[0]];
  };
  for (const Operator& op : operators) {
    if (op.code != OpCode::FULLY_CONNECTED) continue;
    std::vector<int> neighbours = uses.consumers(op.outputs[0]);
    neighbours.push_back(uses.producer(op.inputs[0]));
    for (const int neighbour : neighbours) {
      const std::vector<int> region = Region(graph, uses, neighbour, is_seen);
      if (std::ranges::none_of(region, computes)) continue;
      for (const int index : region) is_between[index] = true;
    }
  }
  return is_between;
}

}  // namespace

std::optional<Level> FirstLevel(OpCode code, const PlanOptions& options) {
  const Target& target = options.target;
  if (!options.integer_only()) {
    return target.Allows(code, Form::kFloat) ? std::optional(Level::kFloatMath)
                                             : std::nullopt;
  }
  const OpDescription* description = FindDescription(code);
  const bool has_int16 =
      description != nullptr && description->versions.int16 > 0 &&
      options.activations.bits() < 16 && target.Allows(code, Form::kInt16) &&
      target.Allows(OpCode::QUANTIZE, Form::kInt16);
  return has_int16 ? std::optional(Level::kInt16) : std::nullopt;
}

bool HasHazardInBody(const Subgraph& graph, const SubgraphPlan& plan) {
  const std::vector<bool> is_tail = FindTail(graph);
  for (size_t index = 0; index < graph.operators.size(); ++index) {
    const Operator& op = graph.operators[index];
    // What is kept float, such as a front end, is no part of the body.
    const OperatorPlan& step = plan.operators[index];
    if (step.is_hazard && !step.is_kept_float &&
        !HasConstantWeights(graph, op) && !is_tail[op.outputs[0]]) {
      return true;
    }
  }
  return false;
}

std::vector<PrecisionOption> FragileOperators(const Candidate& candidate,
                                              int subgraph,
                                              const SubgraphPlan& plan) {
  const Subgraph& graph = candidate.model.subgraphs[subgraph];
  const std::vector<bool> is_between = FindBetweenProducts(graph, plan);
  std::vector<PrecisionOption> options = {
      {.name = candidate.options.integer_only()
                   ? "int16 between matrix products"
                   : "float between matrix products"},
      {.name = "int16 for fragile operators"}};
  for (size_t index = 0; index < is_between.size(); ++index) {
    const Operator& op = graph.operators[index];
    const OperatorPlan& step = plan.operators[index];
    if (step.precision == Precision::kInteger &&
        (step.is_hazard || is_between[index]) &&
        !HasConstantWeights(graph, op)) {
      options[step.is_hazard ? 1 : 0].overrides[{subgraph, op.outputs[0]}] = {
          candidate.options.integer_only() ? Level::kInt16 : Level::kFloatMath};
    }
  }
  const CostModel costs(candidate, subgraph, plan);
  for (PrecisionOption& option : options)
    option.cost = costs.Cost(option.overrides);
  std::erase_if(options,
                [](const auto& option) { return option.overrides.empty(); });
  return options;
}

}  // namespace qcast
