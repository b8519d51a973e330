#include <numeric>

#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

bool SwapsLastAxes(const Subgraph& graph, const Operator& op) {
  if (op.code != OpCode::TRANSPOSE) return false;
  const auto order = ConstantInts(graph, op.inputs[1]);
  if (!order || order->size() < 2) return false;
  std::vector<int64_t> swapped(order->size());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped.back(), swapped[swapped.size() - 2]);
  return *order == swapped;
}

}  // namespace

void FoldTransposes(Subgraph& graph) {
  const Uses uses(graph);
  for (Operator& op : graph.operators) {
    if (op.code != OpCode::BATCH_MATMUL || !IsPlainFloat(graph, op)) continue;
    for (const auto& [input, flag] :
         {std::pair(0, &op.attributes.adj_x), {1, &op.attributes.adj_y}}) {
      const int producer = uses.producer(op.inputs[input]);
      if (producer == Uses::kNone ||
          !SwapsLastAxes(graph, graph.operators[producer])) {
        continue;
      }
      op.inputs[input] = graph.operators[producer].inputs[0];
      *flag = !*flag;
    }
  }
  RemoveDeadCode(graph);
}

}  // namespace qcast
