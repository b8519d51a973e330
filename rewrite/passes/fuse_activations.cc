#include <optional>

#include "ir/geometry.h"
#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// The range that the operator clamps its input to, if that is all it does.
std::optional<Range> AsClamp(const Subgraph& graph, const Operator& op) {
  if (!IsPlainFloat(graph, op)) return std::nullopt;
  const OpDescription& description = *FindDescription(op.code);
  if (description.only_clamps) return description.responsive_range;
  const auto match = MatchConstantOperand(graph, op);
  if ((op.code != OpCode::MAXIMUM && op.code != OpCode::MINIMUM) || !match) {
    return std::nullopt;
  }
  const Tensor& bound = graph.tensors[match->constant];
  if (bound.num_elements() != 1 ||
      bound.rank() > graph.tensors[match->computed].rank()) {
    return std::nullopt;
  }
  Range clamp = Range::All();
  (op.code == OpCode::MAXIMUM ? clamp.min : clamp.max) =
      bound.values<float>()[0];
  return clamp.empty() ? std::nullopt : std::optional(clamp);
}

// The fused activation that clamps to `clamp`, if one does.
std::optional<Activation> ActivationFor(const Range& clamp) {
  using enum Activation;
  for (const Activation activation : {RELU, RELU6, RELU_N1_TO_1}) {
    if (*FusedClamp({.activation = activation}) == clamp) return activation;
  }
  return std::nullopt;
}

}  // namespace

void FuseActivations(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<bool> erase(graph.operators.size());
  for (Operator& op : graph.operators) {
    if (!IsPlainFloat(graph, op) ||
        !FindDescription(op.code)->fuses_activation) {
      continue;
    }
    // MINIMUM with 6 is no activation until MAXIMUM with 0 follows, so clamps
    // wait here until together they make one.
    std::vector<int> waiting;
    Range clamp = *FusedClamp(op.attributes);
    for (int next = uses.sole_consumer(op.outputs[0]); next != Uses::kNone;
         next = uses.sole_consumer(graph.operators[next].outputs[0])) {
      const std::optional<Range> limits = AsClamp(graph, graph.operators[next]);
      if (!limits) break;
      clamp = clamp.ClampedTo(*limits);
      waiting.push_back(next);
      const std::optional<Activation> activation = ActivationFor(clamp);
      if (!activation) continue;
      op.attributes.activation = *activation;
      for (const int fused : std::exchange(waiting, {})) {
        Absorb(graph, op, graph.operators[fused]);
        erase[fused] = true;
      }
    }
  }
  EraseOperators(graph, erase);
}

}  // namespace qcast
