#include "ir/head.h"

#include <algorithm>

#include "ir/match.h"
#include "ir/walk.h"

namespace qcast {

bool Head::only_moves() const {
  return !layers.empty() && std::ranges::all_of(rest, [](const Operator* op) {
    return FindDescription(op->code)->scale_rule == ScaleRule::kSelects;
  });
}

Head FindHeadOf(const Subgraph& graph, TensorId output) {
  const Uses uses(graph);
  const std::vector<bool> is_tail = FindTail(graph);
  std::vector<bool> is_seen(graph.operators.size());
  Head head;
  for (std::vector open = {output}; !open.empty();) {
    const TensorId id = open.back();
    open.pop_back();
    if (graph.tensors[id].is_constant()) continue;
    const Operator* op = Producer(graph, uses, id);
    if (op == nullptr || !is_tail[id] || !IsPlainFloat(graph, *op)) return {};
    if (is_seen[uses.producer(id)]) continue;
    is_seen[uses.producer(id)] = true;
    const OpDescription& description = *FindDescription(op->code);
    if (description.has_weights()) {
      if (!description.is_layer() || op->has_activation()) return {};
      head.layers.push_back(op);
      continue;
    }
    head.rest.push_back(op);
    std::ranges::copy(InputsWithRole(*op, Role::kData),
                      std::back_inserter(open));
  }
  const auto has = [&](OpCode code) {
    return std::ranges::count(head.rest, code, &Operator::code) > 0;
  };
  head.decodes = graph.tensors[output].rank() > 2 &&
                 has(OpCode::CONCATENATION) &&
                 (has(OpCode::LOGISTIC) || has(OpCode::EXP));
  return head;
}

}  // namespace qcast
