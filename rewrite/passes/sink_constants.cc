#include <algorithm>

#include "ir/control_flow.h"
#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

void Sink(Model& model, Subgraph& graph, Operator& op, size_t input,
          std::vector<TensorId>& replacements) {
  const bool is_while = op.code == OpCode::WHILE;
  const auto position = static_cast<ptrdiff_t>(is_while ? input : input - 1);
  const std::vector<int> called = CalledSubgraphs(op);
  for (const int index : called) {
    Subgraph& callee = model.subgraphs[index];
    callee.tensors[callee.inputs[position]] = graph.tensors[op.inputs[input]];
    callee.inputs.erase(callee.inputs.begin() + position);
  }
  if (is_while) {
    std::vector<TensorId>& carried = model.subgraphs[called[1]].outputs;
    carried.erase(carried.begin() + position);
    replacements[op.outputs[position]] = op.inputs[input];
    op.outputs.erase(op.outputs.begin() + position);
  }
  op.inputs.erase(op.inputs.begin() + static_cast<ptrdiff_t>(input));
}

// Returns whether anything moved.
bool SinkFrom(Model& model, Subgraph& graph, const std::vector<int>& callers) {
  const Uses uses(graph);
  std::vector<TensorId> replacements = IdentityMap(graph);
  bool moved = false;
  for (Operator& op : graph.operators) {
    const std::vector<int> called = CalledSubgraphs(op);
    if (called.size() != 2 || callers[called[0]] != 1 ||
        callers[called[1]] != 1) {
      continue;
    }
    const bool is_while = op.code == OpCode::WHILE;
    // IF keeps its condition, and WHILE at least one value.
    for (size_t input = op.inputs.size();
         input-- > (is_while ? 0 : 1) && op.inputs.size() > 1;) {
      if (!IsFloatConstant(graph, op.inputs[input])) continue;
      // A loop's body must hand the value on as it came.
      const Subgraph& body = model.subgraphs[called[1]];
      if (is_while && (body.outputs[input] != body.inputs[input] ||
                       uses.is_output(op.outputs[input]))) {
        continue;
      }
      Sink(model, graph, op, input, replacements);
      moved = true;
    }
  }
  ReplaceUses(graph, replacements);
  return moved;
}

}  // namespace

void SinkConstants(Model& model) {
  const std::vector<int> callers = CountCallers(model);
  // In nested loops a constant sinks one level at a time.
  for (bool moved = true; moved;) {
    moved = false;
    for (Subgraph& graph : model.subgraphs) {
      moved = SinkFrom(model, graph, callers) || moved;
    }
  }
}

}  // namespace qcast
