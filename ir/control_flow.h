// The operators that run other subgraphs or reach resource variables. They have
// no kernel: the executor runs them itself.

#ifndef QCAST_IR_CONTROL_FLOW_H_
#define QCAST_IR_CONTROL_FLOW_H_

#include <string>
#include <vector>

#include "base/status.h"
#include "ir/graph.h"

namespace qcast {

constexpr int kMaxCallDepth = 64;

// WHILE: condition and body. IF: then and else. STABLEHLO_CASE: its branches.
// CALL_ONCE and a composite: the one that they run. Empty for any other
// operator.
std::vector<int> CalledSubgraphs(const Operator& op);

bool IsControlFlow(const Operator& op);

// By subgraph: how many operators and entry points call it.
std::vector<int> CountCallers(const Model& model);

// VAR_HANDLE, READ_VARIABLE or ASSIGN_VARIABLE.
bool IsVariableAccess(const Operator& op);
// Whether any subgraph has such an operator.
bool AccessesVariables(const Model& model);

// What identifies a VAR_HANDLE's variable across all subgraphs.
std::string VariableName(const Operator& handle);

// Checks what passes and the executor rely on: known operators have their
// operands, each tensor is written once and before it is read, and calls fit
// their subgraphs and do not recurse.
absl::Status CheckStructure(const Model& model);

}  // namespace qcast

#endif  // QCAST_IR_CONTROL_FLOW_H_
