#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {

void SplitSquaredDifference(Subgraph& graph, const OptimizeOptions& options) {
  constexpr int kMaxBroadcastRank = 4;
  std::vector<Operator> operators;
  for (Operator& op : graph.operators) {
    if (op.code == OpCode::SQUARED_DIFFERENCE && IsPlainFloat(graph, op) &&
        (!options.Allows(op.code) ||
         graph.tensors[op.outputs[0]].rank() > kMaxBroadcastRank)) {
      const TensorId difference = AddTensor(
          graph, ActivationLike(graph.tensors[op.outputs[0]], "/difference"));
      Operator& subtract = operators.emplace_back(op);
      ReplaceOperator(
          graph, subtract,
          {.code = OpCode::SUB, .inputs = op.inputs, .outputs = {difference}});
      ReplaceOperator(graph, op,
                      {.code = OpCode::MUL,
                       .inputs = {difference, difference},
                       .outputs = op.outputs});
    }
    operators.push_back(std::move(op));
  }
  graph.operators = std::move(operators);
}

}  // namespace qcast
