#include "ir/responsive.h"

#include <algorithm>

#include "ir/op_description.h"

namespace qcast {

TensorId SwishOf(const Subgraph& graph, const Uses& uses, const Operator& op) {
  if (op.code != OpCode::LOGISTIC) return kNoTensor;
  const int reader = uses.sole_consumer(op.outputs[0]);
  if (reader == Uses::kNone) return kNoTensor;
  const Operator& product = graph.operators[reader];
  return product.code == OpCode::MUL &&
                 std::ranges::count(product.inputs, op.inputs[0]) == 1
             ? product.outputs[0]
             : kNoTensor;
}

Range ResponsiveRange(const Subgraph& graph, const Uses& uses, TensorId id) {
  if (uses.is_output(id) || uses.consumers(id).empty()) return Range::All();
  // Below this, swish is within 0.003 of zero.
  constexpr Range kOfSwish = {-8, Range::kInfinity};
  if (uses.consumers(id).size() == 2 &&
      SwishOf(graph, uses, graph.operators[uses.consumers(id)[0]]) != kNoTensor)
    return kOfSwish;
  Range range;
  for (const int consumer : uses.consumers(id)) {
    const OpDescription* description =
        FindDescription(graph.operators[consumer].code);
    range = range.Union(description != nullptr ? description->responsive_range
                                               : Range::All());
  }
  return range;
}

}  // namespace qcast
