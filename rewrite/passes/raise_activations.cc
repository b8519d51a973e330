#include <algorithm>
#include <map>
#include <set>

#include "ir/match.h"
#include "kernels/dispatch.h"
#include "rewrite/activations.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

using enum OpCode;

// A test for equality could single out a value that no probe has.
bool IsElementwise(const Operator& op) {
  constexpr OpCode kCodes[] = {
      ABS,     ADD,           CAST, DIV,        ELU,  EXP,      GELU,
      GREATER, GREATER_EQUAL, LESS, LESS_EQUAL, LOG,  LOGISTIC, MAXIMUM,
      MINIMUM, MUL,           NEG,  POW,        RELU, RELU6,    SELECT_V2,
      SIGN,    SQRT,          SUB,  TANH};
  return std::ranges::count(kCodes, op.code) > 0 && op.outputs.size() == 1;
}

// Runs the probes through what depends only on `root`, and on numbers.
void RaiseFrom(Subgraph& graph, const Uses& uses, TensorId root,
               float tolerance) {
  // An exact GELU takes some seventy operators. With one reader of its input,
  // an activation takes only a few.
  int budget = uses.consumers(root).size() > 1 ? 128 : 6;
  std::map<TensorId, Tensor> values = {{root, ActivationProbes()}};
  std::set<int> waiting(uses.consumers(root).begin(),
                        uses.consumers(root).end());
  while (!waiting.empty() && budget-- > 0) {
    Operator& op = graph.operators[waiting.extract(waiting.begin()).value()];
    if (!IsElementwise(op)) continue;
    const Tensor& output = graph.tensors[op.outputs[0]];
    Subgraph alone;
    Operator probe = op;
    for (TensorId& id : probe.inputs) {
      const Tensor& input = graph.tensors[id];
      const bool is_number =
          input.is_dense_constant() && input.num_elements() == 1;
      if (input.quantization || (!is_number && !values.contains(id))) break;
      id = AddTensor(alone, is_number ? input : values[id]);
      if (is_number) alone.tensors[id].shape = {};
    }
    if (alone.tensors.size() < op.inputs.size() || output.quantization ||
        output.open_shape() != graph.tensors[root].open_shape()) {
      continue;
    }
    probe.outputs = {AddTensor(alone, {.type = output.type})};
    const absl::StatusOr<std::vector<Tensor>> results = Evaluate(alone, probe);
    if (!results.ok() || results->front().shape != ActivationProbes().shape)
      continue;
    values[op.outputs[0]] = results->front();
    waiting.insert(uses.consumers(op.outputs[0]).begin(),
                   uses.consumers(op.outputs[0]).end());
    if (!output.is_float() || op.inputs == std::vector{root}) continue;
    if (auto builtin =
            MatchActivation(results->front().values<float>(), tolerance)) {
      builtin->inputs = {root};
      builtin->outputs = op.outputs;
      ReplaceOperator(graph, op, *std::move(builtin));
    }
  }
}

}  // namespace

void RaiseActivations(Subgraph& graph, float tolerance) {
  const Uses uses(graph);
  std::vector<TensorId> roots = graph.inputs;
  for (const Operator& op : graph.operators) {
    roots.insert(roots.end(), op.outputs.begin(), op.outputs.end());
  }
  for (const TensorId root : roots) {
    if (graph.tensors[root].is_float()) RaiseFrom(graph, uses, root, tolerance);
  }
  RemoveDeadCode(graph);
}

}  // namespace qcast
