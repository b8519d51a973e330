#include "improve/candidate.h"

#include "rewrite/casts.h"
#include "rewrite/finalize.h"
#include "rewrite/planner.h"

namespace qcast {

namespace {

// Null if there is none, or the layer has since been raised beyond its grid.
const RoundedLayer* FindRounded(const Candidate& candidate,
                                const Place& place) {
  const auto& layers = candidate.matrices.contains(place) ? candidate.matrices
                                                          : candidate.rounded;
  if (!layers.contains(place)) return nullptr;
  const RoundedLayer& layer = layers.at(place);
  const std::optional<UniformType>& grid = layer.weights.grid;
  const Level highest =
      grid && grid->storage().bits() < 8 ? Level::kNone : Level::kFloatMath;
  return candidate.options.OverrideAt(place).level <= highest ? &layer
                                                              : nullptr;
}

}  // namespace

void Candidate::ChooseRanges(int subgraph) {
  if (options.mode != Mode::kStatic) return;
  ranges[subgraph] =
      qcast::ChooseRanges(model, subgraph, calibration, range_options);
}

void Candidate::ForgetRounding(int subgraph) {
  std::erase_if(rounded, [&](const auto& entry) {
    return entry.first.first == subgraph;
  });
}

void Candidate::NoteLearned(const std::vector<Sample>& samples) {
  for (const Sample& sample : samples) learned.insert(sample.index);
}

absl::StatusOr<Planned> PlanCandidate(const Candidate& candidate) {
  Planned planned = {.model = candidate.model,
                     .threads = candidate.options.threads};
  std::vector<GraphRanges> ranges = candidate.ranges;
  for (int subgraph = 0; subgraph < std::ssize(ranges); ++subgraph) {
    Subgraph& graph = planned.model.subgraphs[subgraph];
    std::map<const char*, TensorId> added;  // Tied weights stay one tensor.
    for (Operator& op : graph.operators) {
      if (op.outputs.empty()) continue;
      const RoundedLayer* rounded =
          FindRounded(candidate, {subgraph, op.outputs[0]});
      if (rounded == nullptr) continue;
      rounded->ApplyTo(graph, op);
      TensorId& weights = op.inputs[rounded->layer.weights];
      weights =
          added.emplace(rounded->weights.data.data(), weights).first->second;
    }
    ranges[subgraph].resize(graph.tensors.size());
  }
  StoreChannelScales(candidate.scales, planned.model);
  QCAST_ASSIGN_OR_RETURN(
      planned.plan,
      MakePlan(planned.model, std::move(ranges), candidate.options));
  return planned;
}

std::map<TensorKey, PrecisionOverride> SaveOverrides(
    const Candidate& candidate) {
  std::map<TensorKey, PrecisionOverride> saved;
  for (int subgraph = 0; subgraph < std::ssize(candidate.model.subgraphs);
       ++subgraph) {
    const std::vector<TensorKey> keys = TensorKeys(candidate.model, subgraph);
    for (const auto& [place, raise] : candidate.options.overrides) {
      if (place.first == subgraph && raise.level != Level::kNone) {
        saved[keys[place.second]] = raise;
      }
    }
  }
  return saved;
}

absl::Status RestoreOverrides(
    const std::map<TensorKey, PrecisionOverride>& raises,
    Candidate& candidate) {
  std::map<TensorKey, Place> places;
  for (int subgraph = 0; subgraph < std::ssize(candidate.model.subgraphs);
       ++subgraph) {
    const std::vector<TensorKey> keys = TensorKeys(candidate.model, subgraph);
    for (TensorId id = 0; id < std::ssize(keys); ++id) {
      places[keys[id]] = {subgraph, id};
    }
  }
  for (const auto& [key, raise] : raises) {
    QCAST_REQUIRE(places.contains(key), "the recipe raises '", key.name,
                  "', which the model does not have. Use it with the model and "
                  "the data that it was saved for.");
    candidate.options.overrides[places[key]] = raise;
  }
  return absl::OkStatus();
}

absl::Status RoundCandidate(const LayerInputs& inputs,
                            const RoundOptions& options, int threads,
                            Candidate& candidate) {
  candidate.ForgetRounding(inputs.subgraph);
  if (!options.feeds_errors_back && !options.corrects_bias) {
    return absl::OkStatus();
  }
  QCAST_ASSIGN_OR_RETURN(const Planned planned, PlanCandidate(candidate));
  const Subgraph& graph = candidate.model.subgraphs[inputs.subgraph];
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
    // RoundLayer knows neither blocks nor zero points.
    if (type->block_size() > 0 ||
        !plan.operators[index].treatment.weights.is_symmetric ||
        candidate.matrices.contains({inputs.subgraph, op.outputs[0]})) {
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
    candidate.rounded[{inputs.subgraph, graph.operators[index].outputs[0]}] =
        *std::move(layers[index]);
  }
  return absl::OkStatus();
}

absl::StatusOr<Model> CarryOut(Planned planned, CastForm form) {
  auto& [model, plan, threads] = planned;
  ConstantQuantizer quantize(threads);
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
      QCAST_RETURN_IF_ERROR(FoldConstantCasts(graph, quantize));
    }
    if (fuses) SimplifyCasts(graph);
    if (form != CastForm::kInserted) LowerBlocks(graph);
  }
  return std::move(model);
}

absl::StatusOr<Model> FinishCandidate(const Candidate& candidate,
                                      const Model& source) {
  QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(candidate));
  QCAST_ASSIGN_OR_RETURN(Model model, CarryOut(std::move(planned)));
  Finalize(model, source);
  return model;
}

}  // namespace qcast
