#include <algorithm>
#include <map>

#include "ir/control_flow.h"
#include "ir/match.h"
#include "ir/walk.h"
#include "quant/choose.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {
namespace {

// Operands between which LiteRT copies bytes, so that they need one type.
class Group {
 public:
  void Add(const Context& context, TensorId id,
           std::optional<UniformType>& slot) {
    if (!context.graph.tensors[id].is_float()) return;
    slots_.push_back(&slot);
    const TensorRange& range = context.ranges[id];
    was_observed_ = was_observed_ || (range.is_known() &&
                                      !context.graph.tensors[id].is_constant());
    has_sentinel_ = has_sentinel_ || range.has_sentinel;
    range_ = range_.Union(range.chosen);
  }

  bool is_float() const { return !slots_.empty(); }
  bool can_be_integer() const {
    return !is_float() || (!range_.empty() && !has_sentinel_);
  }
  bool was_observed() const { return was_observed_; }

  absl::Status Assign(const Context& context) const {
    QCAST_ASSIGN_OR_RETURN(
        const UniformType type,
        ChooseActivationType(range_, context.options.activations,
                             context.rules()));
    for (std::optional<UniformType>* slot : slots_) *slot = type;
    return absl::OkStatus();
  }

 private:
  std::vector<std::optional<UniformType>*> slots_;
  Range range_;
  bool was_observed_ = false;
  bool has_sentinel_ = false;
};

std::vector<Group> GroupsOfCall(const std::vector<Context>& contexts,
                                size_t subgraph, size_t index, Plan& plan) {
  const Context& caller = contexts[subgraph];
  const Operator& op = caller.graph.operators[index];
  OperatorPlan& step = plan.subgraphs[subgraph].operators[index];
  const bool is_while = op.code == OpCode::WHILE;
  // A loop's outputs are its inputs again.
  const size_t first_output = is_while ? 0 : op.inputs.size();
  std::vector<Group> groups(first_output + op.outputs.size());
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    groups[i].Add(caller, op.inputs[i], step.inputs[i]);
  }
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    groups[first_output + i].Add(caller, op.outputs[i], step.outputs[i]);
  }
  const std::vector<int> called = CalledSubgraphs(op);
  for (const int callee : called) {
    const Subgraph& graph = contexts[callee].graph;
    SubgraphPlan& inner = plan.subgraphs[callee];
    const size_t first_input = op.inputs.size() - graph.inputs.size();
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      groups[first_input + i].Add(contexts[callee], graph.inputs[i],
                                  inner.inputs[i]);
    }
    for (size_t i = 0;
         i < graph.outputs.size() && !(is_while && callee == called[0]); ++i) {
      groups[first_output + i].Add(contexts[callee], graph.outputs[i],
                                   inner.outputs[i]);
    }
  }
  return groups;
}

// A microcontroller would cast all that a loop carries at each step, and hold
// it in float several times. Nothing is lost where the body rounds it anyway.
bool IsBetterInteger(const std::vector<Context>& contexts, size_t subgraph,
                     const Operator& op, const Plan& plan) {
  const Context& caller = contexts[subgraph];
  if (op.code != OpCode::WHILE || op.outputs.empty() ||
      caller.options.target.runtime != Runtime::kMicro ||
      caller.options.overrides.contains({subgraph, op.outputs[0]})) {
    return false;
  }
  for (const int callee : CalledSubgraphs(op)) {
    const Subgraph& graph = contexts[callee].graph;
    for (size_t i = 0; i < graph.operators.size(); ++i) {
      const OperatorPlan& step = plan.subgraphs[callee].operators[i];
      if (TouchesFloat(graph, graph.operators[i]) &&
          (step.precision != Precision::kInteger ||
           step.activations != caller.options.activations)) {
        return false;
      }
    }
  }
  return true;
}

absl::Status PlanCall(const std::vector<Context>& contexts, size_t subgraph,
                      size_t index, const std::vector<int>& callers,
                      Plan& plan) {
  const Context& context = contexts[subgraph];
  OperatorPlan& step = plan.subgraphs[subgraph].operators[index];
  const std::vector<Group> groups =
      GroupsOfCall(contexts, subgraph, index, plan);
  if (!step.reason.empty() || std::ranges::none_of(groups, &Group::is_float)) {
    return absl::OkStatus();
  }
  const Operator& op = context.graph.operators[index];
  const std::vector<int> called = CalledSubgraphs(op);
  if (!context.options.integer_only() &&
      !IsBetterInteger(contexts, subgraph, op, plan)) {
    step.reason =
        "it hands float values to its subgraphs, which round them once only";
  } else if (std::ranges::any_of(
                 called, [&](int callee) { return callers[callee] != 1; })) {
    step.reason = "its subgraph has other callers";
  } else if (!std::ranges::all_of(groups, &Group::can_be_integer)) {
    step.reason = context.gap;
  } else {
    step.precision = Precision::kInteger;
    for (const Group& group : groups) {
      QCAST_RETURN_IF_ERROR(group.Assign(context));
    }
  }
  return absl::OkStatus();
}

struct Variable {
  Group group;
  std::vector<OperatorPlan*> accesses;
};

// Under the empty name are the accesses whose handle comes from elsewhere.
std::map<std::string, Variable> FindVariables(
    const std::vector<Context>& contexts, Plan& plan) {
  std::map<std::string, Variable> variables;
  for (size_t subgraph = 0; subgraph < contexts.size(); ++subgraph) {
    const Context& context = contexts[subgraph];
    for (size_t index = 0; index < context.graph.operators.size(); ++index) {
      const Operator& op = context.graph.operators[index];
      if (op.code != OpCode::READ_VARIABLE &&
          op.code != OpCode::ASSIGN_VARIABLE) {
        continue;
      }
      const Operator* handle = Producer(context.graph, context.uses,
                                        op.inputs[0], OpCode::VAR_HANDLE);
      Variable& variable =
          variables[handle != nullptr ? VariableName(*handle) : ""];
      OperatorPlan& step = plan.subgraphs[subgraph].operators[index];
      variable.accesses.push_back(&step);
      if (op.code == OpCode::READ_VARIABLE) {
        variable.group.Add(context, op.outputs[0], step.outputs[0]);
      } else {
        variable.group.Add(context, op.inputs[1], step.inputs[1]);
      }
    }
  }
  return variables;
}

absl::Status PlanVariables(const std::vector<Context>& contexts, Plan& plan) {
  const std::map<std::string, Variable> variables =
      FindVariables(contexts, plan);
  for (const auto& [name, variable] : variables) {
    if (!variable.group.is_float()) continue;
    std::string reason;
    bool is_kept_float = false;
    for (const OperatorPlan* access : variable.accesses) {
      reason = std::max(reason, access->reason);
      is_kept_float = is_kept_float || access->is_kept_float;
    }
    if (variables.contains("")) {
      reason = "a variable's handle passes between subgraphs";
    }
    if (!variable.group.can_be_integer() || !variable.group.was_observed()) {
      reason = contexts[0].gap;
    }
    for (OperatorPlan* access : variable.accesses) {
      access->reason = reason;
      access->is_kept_float = is_kept_float;
      if (reason.empty()) access->precision = Precision::kInteger;
    }
    if (reason.empty()) {
      QCAST_RETURN_IF_ERROR(variable.group.Assign(contexts[0]));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status PlanBoundaries(const std::vector<Context>& contexts, Plan& plan) {
  const std::vector<int> callers = CountCallers(contexts[0].model);
  for (size_t subgraph = 0; subgraph < contexts.size(); ++subgraph) {
    const std::vector<Operator>& operators = contexts[subgraph].graph.operators;
    for (size_t index = 0; index < operators.size(); ++index) {
      if (IsControlFlow(operators[index])) {
        QCAST_RETURN_IF_ERROR(
            PlanCall(contexts, subgraph, index, callers, plan));
      }
    }
  }
  return PlanVariables(contexts, plan);
}

bool Context::IsIntegerState(TensorId id) const {
  const auto has = [&](const std::vector<State::Port>& ports,
                       const std::vector<TensorId>& ids) {
    return std::ranges::any_of(ports, [&](const State::Port& port) {
      return port.subgraph == subgraph && ids[port.position] == id;
    });
  };
  return std::ranges::any_of(options.states, [&](const State& state) {
    return state.is_integer && (has(state.inputs, graph.inputs) ||
                                has(state.outputs, graph.outputs));
  });
}

void ShareStateRanges(const Model& model, const std::vector<State>& states,
                      std::vector<GraphRanges>& ranges) {
  for (const State& state : states) {
    std::vector<TensorRange*> own;
    for (const auto [subgraph, i] : state.inputs) {
      own.push_back(&ranges[subgraph][model.subgraphs[subgraph].inputs[i]]);
    }
    for (const auto [subgraph, i] : state.outputs) {
      own.push_back(&ranges[subgraph][model.subgraphs[subgraph].outputs[i]]);
    }
    Range all;
    for (const TensorRange* range : own) {
      all = all.Union(range->is_pinned ? range->chosen : range->observed);
    }
    for (TensorRange* range : own) {
      range->chosen = range->observed = all;
      range->is_pinned = true;
    }
  }
}

// The outputs decide, since a kernel may dictate their type.
absl::Status ShareStateTypes(const PlanOptions& options, Plan& plan) {
  for (const State& state : options.states) {
    std::vector<std::optional<UniformType>*> slots;
    for (const auto [subgraph, i] : state.outputs) {
      slots.push_back(&plan.subgraphs[subgraph].outputs[i]);
    }
    std::optional<UniformType> shared = *slots[0];
    for (const std::optional<UniformType>* slot : slots) {
      if (!*slot) shared.reset();
      if (!shared || *slot == shared) continue;
      QCAST_ASSIGN_OR_RETURN(
          shared,
          ChooseActivationType(shared->range().Union((*slot)->range()),
                               shared->storage(), options.target.scales));
    }
    for (const auto [subgraph, i] : state.inputs) {
      slots.push_back(&plan.subgraphs[subgraph].inputs[i]);
      if (!*slots.back()) shared.reset();
    }
    for (std::optional<UniformType>* slot : slots) *slot = shared;
  }
  return absl::OkStatus();
}

}  // namespace qcast::planning
