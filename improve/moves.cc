#include "improve/moves.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "improve/levels.h"
#include "ir/control_flow.h"
#include "ir/match.h"
#include "targets/cost.h"

namespace qcast {
namespace {

// Of a model's cost, for the casts that a raised operator brings.
constexpr double kCostOfCasts = 0.002;
constexpr double kLargestHeadShare = 0.01;

// A raise is noted under the operator's result.
bool HoldsFloats(const Subgraph& graph, const Operator& op) {
  return !op.outputs.empty() && TouchesFloat(graph, op);
}

}  // namespace

Moves::Moves(const Candidate& base, int subgraph)
    : base_(base),
      subgraph_(subgraph),
      graph_(base.model.subgraphs[subgraph]),
      uses_(graph_) {
  AddCosts([&](const Operator& op) { return CountMacs(graph_, op); });
  AddCosts([&](const Operator& op) {
    int64_t count = 0;
    for (const TensorId id : InputsWithRole(op, Role::kWeights)) {
      if (graph_.tensors[id].is_constant()) {
        count += graph_.tensors[id].num_elements();
      }
    }
    return count;
  });
}

void Moves::AddCosts(const std::function<int64_t(const Operator&)>& count) {
  double total = 0;
  for (const Operator& op : graph_.operators) {
    total += static_cast<double>(count(op));
  }
  costs_.resize(graph_.operators.size());
  for (size_t index = 0; index < costs_.size() && total > 0; ++index) {
    costs_[index] +=
        static_cast<double>(count(graph_.operators[index])) / total / 2;
  }
}

// The level above that at which the plan has an operator, if there is one.
std::optional<Level> Moves::NextLevel(int index, const Candidate& candidate,
                                      const SubgraphPlan& plan) const {
  const Operator& op = graph_.operators[index];
  const Precision precision = plan.operators[index].precision;
  if (!HoldsFloats(graph_, op) ||
      (precision == Precision::kAsGiven && !IsControlFlow(op))) {
    return std::nullopt;
  }
  const Level now =
      candidate.options.OverrideAt({subgraph_, op.outputs[0]}).level;
  std::optional<Level> next = FirstLevel(op.code, candidate.options);
  if (next == Level::kFloatMath &&
      (now == Level::kFloatMath || precision == Precision::kWeightOnly ||
       precision == Precision::kFloat16Weights)) {
    next = Level::kFloat;
  }
  return next > now ? next : std::nullopt;
}

Move Moves::For(TensorId result, const Candidate& candidate,
                const SubgraphPlan& plan) const {
  Move move;
  const int producer = uses_.producer(result);
  if (producer != Uses::kNone) {
    if (const auto level = NextLevel(producer, candidate, plan)) {
      move[producer] = *level;
    }
  }
  for (std::vector<TensorId> open = {result}; !open.empty();) {
    const TensorId id = open.back();
    open.pop_back();
    for (const int index : uses_.consumers(id)) {
      const Operator& op = graph_.operators[index];
      const auto level = NextLevel(index, candidate, plan);
      if (!level || plan.operators[index].precision != Precision::kInteger ||
          !move.emplace(index, *level).second) {
        continue;
      }
      if (const OpDescription* description = FindDescription(op.code);
          description != nullptr && description->shares_scale()) {
        std::ranges::copy(op.outputs, std::back_inserter(open));
      }
    }
  }
  return move;
}

Move Moves::ForHead(TensorId output, const Candidate& candidate,
                    const SubgraphPlan& plan) const {
  Move move;
  for (TensorId id = output;
       id != kNoTensor && uses_.producer(id) != Uses::kNone;) {
    const int index = uses_.producer(id);
    if (const auto level = NextLevel(index, candidate, plan))
      move[index] = *level;
    if (costs_[index] > 0) break;
    id = graph_.operators[index].input(0);
  }
  return Share(move) <= kLargestHeadShare ? move : Move();
}

std::vector<Move> Moves::All(const Candidate& candidate,
                             const SubgraphPlan& plan) const {
  std::vector<Move> moves;
  for (int index = 0; index < std::ssize(graph_.operators); ++index) {
    if (const auto level = NextLevel(index, candidate, plan)) {
      moves.push_back({{index, *level}});
    }
  }
  return moves;
}

Move Moves::Joined(const std::vector<Move>& moves) const {
  Move all;
  for (const Move& move : moves) {
    for (const auto& [index, level] : move) {
      all[index] = std::max(all[index], level);
    }
  }
  AddMovements(all);
  return all;
}

// An operator that only moves values between raised ones would round them
// for nothing.
void Moves::AddMovements(Move& move) const {
  const int count = static_cast<int>(graph_.operators.size());
  std::set<int> between;
  const auto is_wide = [&](int index) {
    return move.contains(index) || between.contains(index);
  };
  for (int index = 0; index < count; ++index) {
    const Operator& op = graph_.operators[index];
    const std::vector<TensorId> data = InputsWithRole(op, Role::kData);
    if (!data.empty() && !move.contains(index) &&
        FindDescription(op.code)->shares_scale() &&
        std::ranges::all_of(
            data, [&](TensorId id) { return is_wide(uses_.producer(id)); })) {
      between.insert(index);
    }
  }
  for (const int index : between | std::views::reverse) {
    const Operator& op = graph_.operators[index];
    const std::optional<Level> level = FirstLevel(op.code, base_.options);
    if (level && std::ranges::all_of(
                     uses_.consumers(op.outputs[0]),
                     [&](int reader) { return move.contains(reader); })) {
      move[index] = *level;
    }
  }
}

void Moves::Apply(const Move& move, const char* reason,
                  PlanOptions& options) const {
  for (const auto& [index, level] : move) {
    RaiseOperator(subgraph_, graph_.operators[index], {level, reason}, options);
  }
}

// Raising a call raises all that it runs.
void Moves::RaiseOperator(int subgraph, const Operator& op,
                          const PrecisionOverride& raise,
                          PlanOptions& options) const {
  if (!op.outputs.empty()) {
    options.overrides[{subgraph, op.outputs[0]}] = {
        op.code == OpCode::READ_VARIABLE ? Level::kFloat : raise.level,
        raise.reason};
  }
  for (const int callee : CalledSubgraphs(op)) {
    for (const Operator& inner : base_.model.subgraphs[callee].operators) {
      if (HoldsFloats(base_.model.subgraphs[callee], inner)) {
        RaiseOperator(callee, inner, raise, options);
      }
    }
  }
}

double Moves::Share(const Move& move) const {
  double share = 0;
  for (const auto& [index, level] : move) share += costs_[index];
  return share;
}

// Float weights take four times the room.
double Moves::Cost(const Move& move) const {
  double cost = 0;
  for (const auto& [index, level] : move) {
    cost += costs_[index] * (level == Level::kFloat ? 3 : 1) + kCostOfCasts;
  }
  return cost;
}

}  // namespace qcast
