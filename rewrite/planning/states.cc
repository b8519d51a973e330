#include <algorithm>

#include "quant/choose.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {

void ShareStateRanges(const Model& model, const std::vector<State>& states,
                      std::vector<GraphRanges>& ranges) {
  for (const State& state : states) {
    std::vector<TensorRange*> own;
    for (const auto [subgraph, i] : state.inputs) {
      own.push_back(&ranges[subgraph][model.subgraphs[subgraph].inputs[i]]);
    }
    for (const auto [subgraph, i] : state.outputs) {
      own.push_back(&ranges[subgraph][model.subgraphs[subgraph].outputs[i]]);
    }
    Range all;
    for (const TensorRange* range : own) {
      all = all.Union(range->is_pinned ? range->chosen : range->observed);
    }
    for (TensorRange* range : own) {
      range->chosen = range->observed = all;
      range->is_pinned = true;
    }
  }
}

// The outputs decide, since a kernel may dictate their type.
absl::Status ShareStateTypes(const PlanOptions& options, Plan& plan) {
  for (const State& state : options.states) {
    std::vector<std::optional<UniformType>*> slots;
    for (const auto [subgraph, i] : state.outputs) {
      slots.push_back(&plan.subgraphs[subgraph].outputs[i]);
    }
    std::optional<UniformType> shared = *slots[0];
    for (const std::optional<UniformType>* slot : slots) {
      if (!*slot) shared.reset();
      if (!shared || *slot == shared) continue;
      QCAST_ASSIGN_OR_RETURN(
          shared,
          ChooseActivationType(shared->range().Union((*slot)->range()),
                               shared->storage(), options.target.scales));
    }
    for (const auto [subgraph, i] : state.inputs) {
      slots.push_back(&plan.subgraphs[subgraph].inputs[i]);
      if (!*slots.back()) shared.reset();
    }
    for (std::optional<UniformType>* slot : slots) *slot = shared;
  }
  return absl::OkStatus();
}

}  // namespace qcast::planning
