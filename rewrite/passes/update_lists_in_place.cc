#include <algorithm>

#include "ir/match.h"
#include "ir/walk.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

bool IsAll(int64_t value, const Subgraph& graph, TensorId id) {
  const auto values = ConstantInts(graph, id);
  return values && std::ranges::count(*values, value) == std::ssize(*values);
}

// The first part of [index, rest, rest, ...], or kNoTensor.
TensorId LeadingIndex(int64_t rest, const Subgraph& graph, const Uses& uses,
                      TensorId id) {
  const Operator* op = Producer(graph, uses, id, OpCode::CONCATENATION);
  return op != nullptr && op->inputs.size() == 2 &&
                 graph.tensors[op->inputs[0]].shape == Shape{1} &&
                 IsAll(rest, graph, op->inputs[1])
             ? op->inputs[0]
             : kNoTensor;
}

// Whether `next` is `index` plus one, where each is a scalar made a list.
bool Follows(const Subgraph& graph, const Uses& uses, TensorId index,
             TensorId next) {
  const Operator* first = Producer(graph, uses, index, OpCode::RESHAPE);
  const Operator* second = Producer(graph, uses, next, OpCode::RESHAPE);
  if (first == nullptr || second == nullptr) return false;
  const Operator* sum = Producer(graph, uses, second->inputs[0], OpCode::ADD);
  return sum != nullptr && sum->inputs[0] == first->inputs[0] &&
         IsAll(1, graph, sum->inputs[1]);
}

}  // namespace

void UpdateListsInPlace(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<Operator> operators;
  for (Operator op : graph.operators) {
    const auto slice = [&](int input) {
      return op.code == OpCode::CONCATENATION && op.inputs.size() == 3 &&
                     op.attributes.axis == 0 && !op.has_activation()
                 ? Producer(graph, uses, op.inputs[input], OpCode::SLICE)
                 : nullptr;
    };
    const Operator* before = slice(0);
    const Operator* after = slice(2);
    if (before != nullptr && after != nullptr &&
        before->inputs[0] == after->inputs[0] &&
        IsAll(0, graph, before->inputs[1]) &&
        IsAll(-1, graph, after->inputs[2])) {
      const TensorId index = LeadingIndex(-1, graph, uses, before->inputs[2]);
      const TensorId next = LeadingIndex(0, graph, uses, after->inputs[1]);
      const Tensor& item = graph.tensors[op.inputs[1]];
      if (index != kNoTensor && next != kNoTensor &&
          Follows(graph, uses, index, next) && item.rank() > 0 &&
          item.shape[0] == 1) {
        Operator start = graph.operators[uses.producer(after->inputs[1])];
        start.inputs[0] = index;
        Tensor place = graph.tensors[start.outputs[0]];
        place.name += "/start";
        start.outputs = {AddTensor(graph, std::move(place))};
        operators.push_back(start);
        ReplaceOperator(
            graph, op,
            {.code = OpCode::DYNAMIC_UPDATE_SLICE,
             .inputs = {before->inputs[0], op.inputs[1], start.outputs[0]},
             .outputs = op.outputs});
      }
    }
    operators.push_back(std::move(op));
  }
  graph.operators = std::move(operators);
  RemoveDeadCode(graph);
}

}  // namespace qcast
