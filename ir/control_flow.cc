#include "ir/control_flow.h"

#include <algorithm>

#include "ir/op_description.h"
#include "ir/walk.h"

namespace qcast {
namespace {

absl::Status CheckCall(const Model& model, const Operator& op) {
  const std::vector<int> called = CalledSubgraphs(op);
  for (size_t i = 0; i < called.size(); ++i) {
    QCAST_REQUIRE(called[i] >= 0 && called[i] < std::ssize(model.subgraphs),
                  "subgraph ", called[i], " does not exist");
    const Subgraph& callee = model.subgraphs[called[i]];
    const bool is_while = op.code == OpCode::WHILE;
    const size_t skipped =
        op.code == OpCode::IF || op.code == OpCode::STABLEHLO_CASE ? 1 : 0;
    QCAST_REQUIRE(callee.inputs.size() + skipped == op.inputs.size() &&
                      callee.outputs.size() ==
                          (is_while && i == 0 ? 1 : op.outputs.size()) &&
                      (!is_while || op.inputs.size() == op.outputs.size()) &&
                      std::ranges::count(op.inputs, kNoTensor) == 0,
                  "its operands do not fit subgraph ", called[i]);
  }
  return absl::OkStatus();
}

absl::Status CheckVariableAccess(const Operator& op) {
  const bool assigns = op.code == OpCode::ASSIGN_VARIABLE;
  const size_t inputs = assigns ? 2 : op.code == OpCode::READ_VARIABLE ? 1 : 0;
  QCAST_REQUIRE(op.inputs.size() == inputs &&
                    op.outputs.size() == (assigns ? 0U : 1U) &&
                    std::ranges::count(op.inputs, kNoTensor) == 0,
                "it has the wrong number of operands");
  return absl::OkStatus();
}

absl::Status CheckOperator(const Model& model, const Operator& op) {
  if (IsVariableAccess(op)) return CheckVariableAccess(op);
  const OpDescription* description = FindDescription(op.code);
  return description != nullptr ? CheckOperands(*description, op)
                                : CheckCall(model, op);
}

absl::Status CheckSubgraph(const Model& model, const Subgraph& graph) {
  std::vector<bool> was_used(graph.tensors.size());
  Mark(graph.inputs, was_used);
  for (const Operator& op : graph.operators) {
    QCAST_RETURN_IF_ERROR(At(CheckOperator(model, op), Describe(graph, op)));
    Mark(op.inputs, was_used);
    for (const TensorId id : op.outputs) {
      QCAST_REQUIRE(!was_used[id] && !graph.tensors[id].is_constant(),
                    Describe(graph, op),
                    " writes a tensor that is already in use");
      was_used[id] = true;
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<int> CalledSubgraphs(const Operator& op) {
  const Attributes& attributes = op.attributes;
  switch (op.code) {
    case OpCode::WHILE:
      return {attributes.cond_subgraph_index, attributes.body_subgraph_index};
    case OpCode::IF:
      return {attributes.then_subgraph_index, attributes.else_subgraph_index};
    case OpCode::STABLEHLO_CASE:
      return {attributes.branch_subgraph_indices.begin(),
              attributes.branch_subgraph_indices.end()};
    case OpCode::CALL_ONCE:
      return {attributes.init_subgraph_index};
    case OpCode::STABLEHLO_COMPOSITE:
      return {attributes.decomposition_subgraph_index};
    default:
      return {};
  }
}

bool IsControlFlow(const Operator& op) { return !CalledSubgraphs(op).empty(); }

std::vector<int> CountCallers(const Model& model) {
  std::vector<int> callers(model.subgraphs.size());
  for (const EntryPoint& entry : EntryPoints(model)) ++callers[entry.subgraph];
  for (const Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) {
      for (const int callee : CalledSubgraphs(op)) ++callers[callee];
    }
  }
  return callers;
}

bool IsVariableAccess(const Operator& op) {
  return op.code == OpCode::VAR_HANDLE || op.code == OpCode::READ_VARIABLE ||
         op.code == OpCode::ASSIGN_VARIABLE;
}

bool AccessesVariables(const Model& model) {
  return std::ranges::any_of(model.subgraphs, [](const Subgraph& graph) {
    return std::ranges::any_of(graph.operators, IsVariableAccess);
  });
}

std::string VariableName(const Operator& handle) {
  return absl::StrCat(handle.attributes.container, "/",
                      handle.attributes.shared_name);
}

absl::Status CheckStructure(const Model& model) {
  for (const Subgraph& graph : model.subgraphs) {
    QCAST_RETURN_IF_ERROR(CheckSubgraph(model, graph));
  }
  // The depth of calls below each subgraph settles unless they recurse.
  std::vector<int> depths(model.subgraphs.size());
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t caller = 0; caller < depths.size(); ++caller) {
      for (const Operator& op : model.subgraphs[caller].operators) {
        for (const int callee : CalledSubgraphs(op)) {
          if (depths[caller] > depths[callee]) continue;
          depths[caller] = depths[callee] + 1;
          QCAST_REQUIRE(depths[caller] <= kMaxCallDepth,
                        "its subgraphs call themselves, or nest deeper than ",
                        kMaxCallDepth);
          changed = true;
        }
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace qcast
