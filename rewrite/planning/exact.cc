#include <algorithm>
#include <ranges>

#include "ir/match.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {
namespace {

bool NeedsExactInput(const Subgraph& graph, const Operator& op) {
  if (op.code != OpCode::CAST) {
    return op.code == OpCode::SIN || op.code == OpCode::COS;
  }
  const ElementType type = graph.tensors[op.outputs[0]].type;
  return type == ElementType::INT32 || type == ElementType::INT64;
}

}  // namespace

std::vector<bool> FindExact(const Subgraph& graph) {
  const std::vector<bool> is_head = FindHead(graph);
  std::vector<bool> is_exact(graph.tensors.size());
  for (const Operator& op : graph.operators | std::views::reverse) {
    if (!NeedsExactInput(graph, op) &&
        std::ranges::none_of(op.outputs,
                             [&](TensorId id) { return is_exact[id]; })) {
      continue;
    }
    for (const TensorId id : op.inputs) {
      if (id != kNoTensor && is_head[id] && graph.tensors[id].is_float() &&
          !graph.tensors[id].is_constant()) {
        is_exact[id] = true;
      }
    }
  }
  return is_exact;
}

std::vector<bool> FindPositions(const Subgraph& graph) {
  std::vector<bool> grows(graph.tensors.size());
  for (const TensorId id : graph.inputs) {
    const Tensor& input = graph.tensors[id];
    grows[id] =
        !input.is_float() && !input.quantization && IsPosition(input.name);
  }
  for (const Operator& op : graph.operators) {
    const OpDescription* description = FindDescription(op.code);
    const bool is_bounded = description == nullptr || op.code == OpCode::SIN ||
                            op.code == OpCode::COS ||
                            description->scale_rule == ScaleRule::kFixed ||
                            description->scale_rule == ScaleRule::kNoOutput;
    const bool passes =
        op.code == OpCode::RANGE ||
        (!is_bounded &&
         std::ranges::any_of(InputsWithRole(op, Role::kData),
                             [&](TensorId id) { return grows[id]; }));
    for (const TensorId id : op.outputs) grows[id] = passes;
  }
  for (size_t id = 0; id < grows.size(); ++id) {
    grows[id] = grows[id] && graph.tensors[id].is_float();
  }
  return grows;
}

bool TouchesExact(const Context& context, const Operator& op) {
  const auto is_exact = [&](TensorId id) {
    return id != kNoTensor && context.is_exact[id];
  };
  const OpDescription* description = FindDescription(op.code);
  // Features may share a tensor with ids, whose size would drown them.
  return description != nullptr &&
         description->scale_rule != ScaleRule::kNoIntegerForm &&
         (std::ranges::any_of(op.outputs, is_exact) ||
          (!description->has_weights() &&
           std::ranges::any_of(op.inputs, is_exact)));
}

}  // namespace qcast::planning
