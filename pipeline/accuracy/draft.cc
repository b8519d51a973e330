#include "pipeline/accuracy/draft.h"

#include "rewrite/casts.h"
#include "rewrite/planner.h"

namespace qcast {

void Draft::ChooseRanges(int subgraph) {
  if (options.mode != Mode::kStatic) return;
  ranges[subgraph] =
      qcast::ChooseRanges(model, subgraph, calibration, range_options);
}

void Draft::ForgetRounding(int subgraph) {
  std::erase_if(rounded, [&](const auto& entry) {
    return entry.first.first == subgraph;
  });
}

absl::StatusOr<Planned> PlanDraft(const Draft& draft) {
  Planned planned = {draft.model};
  std::vector<GraphRanges> ranges = draft.ranges;
  for (int subgraph = 0; subgraph < std::ssize(ranges); ++subgraph) {
    Subgraph& graph = planned.model.subgraphs[subgraph];
    for (Operator& op : graph.operators) {
      if (op.outputs.empty()) continue;
      const Place place = {subgraph, op.outputs[0]};
      const auto rounded = draft.rounded.find(place);
      if (rounded != draft.rounded.end() &&
          draft.options.RaiseAt(place).level != Level::kFloat) {
        rounded->second.ApplyTo(graph, op);
      }
    }
    ranges[subgraph].resize(graph.tensors.size());
  }
  StoreChannelScales(draft.scales, planned.model);
  QCAST_ASSIGN_OR_RETURN(planned.plan,
                         MakePlan(planned.model, ranges, draft.options));
  return planned;
}

absl::Status RoundDraft(const LayerInputs& inputs, const RoundOptions& options,
                        int threads, Draft& draft) {
  draft.ForgetRounding(inputs.subgraph);
  if (!options.feeds_errors_back && !options.corrects_bias) {
    return absl::OkStatus();
  }
  QCAST_ASSIGN_OR_RETURN(const Planned planned, PlanDraft(draft));
  const Subgraph& graph = draft.model.subgraphs[inputs.subgraph];
  const SubgraphPlan& plan = planned.plan.subgraphs[inputs.subgraph];
  std::vector<std::optional<RoundedLayer>> layers(graph.operators.size());
  const auto round = [&](int64_t index) {
    const Operator& op = graph.operators[index];
    if (op.outputs.empty() || !inputs.moments.contains(op.outputs[0])) {
      return absl::OkStatus();
    }
    const LayerMoments& moments = inputs.moments.at(op.outputs[0]);
    const auto& type = plan.operators[index].inputs[moments.layer.weights];
    // Weights that came quantized are exact as they are.
    if (!type || graph.tensors[op.inputs[moments.layer.weights]].grid) {
      return absl::OkStatus();
    }
    QCAST_ASSIGN_OR_RETURN(
        layers[index],
        RoundLayer(graph, op, *type, moments,
                   inputs.factors[op.inputs[moments.layer.data]], options));
    return absl::OkStatus();
  };
  QCAST_RETURN_IF_ERROR(
      ForEachIndex(std::ssize(layers), threads, [&] { return round; }));
  for (size_t index = 0; index < layers.size(); ++index) {
    if (!layers[index]) continue;
    draft.rounded[{inputs.subgraph, graph.operators[index].outputs[0]}] =
        *std::move(layers[index]);
  }
  return absl::OkStatus();
}

absl::StatusOr<Model> CarryOut(Planned planned, CastForm form) {
  auto& [model, plan] = planned;
  for (int subgraph = 0; subgraph < std::ssize(plan.subgraphs); ++subgraph) {
    Subgraph& graph = model.subgraphs[subgraph];
    SubgraphPlan& steps = plan.subgraphs[subgraph];
    const bool fuses = form == CastForm::kFused;
    // Until it is fused, a call hands float values to its subgraph.
    if (!fuses && !IsEntryPoint(model, subgraph)) {
      steps.inputs = steps.outputs = {};
    }
    InsertCasts(graph, steps);
    if (fuses) {
      FuseCasts(graph);
    } else {
      for (Operator& op : graph.operators) op.precision = Precision::kAsGiven;
    }
    if (form != CastForm::kInserted) {
      QCAST_RETURN_IF_ERROR(FoldConstantCasts(graph));
    }
    if (fuses) SimplifyCasts(graph);
  }
  return std::move(model);
}

}  // namespace qcast
