#include "improve/candidate.h"

#include "base/os/file.h"
#include "formats/tflite/writer.h"
#include "improve/precision/ram_budget.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "rewrite/casts.h"
#include "rewrite/finalize.h"
#include "rewrite/planner.h"

namespace qcast {

Candidate::Candidate() = default;
Candidate::Candidate(const Candidate& other) = default;
Candidate::Candidate(Candidate&& other) noexcept = default;
Candidate& Candidate::operator=(const Candidate& other) = default;
Candidate& Candidate::operator=(Candidate&& other) noexcept = default;
Candidate::~Candidate() = default;

void Candidate::ChooseRanges(int subgraph) {
  if (options.mode != Mode::kStatic) return;
  ranges[subgraph] =
      qcast::ChooseRanges(model, subgraph, calibration, range_options);
}

Range Candidate::Wanted(int subgraph, TensorId output) const {
  return subgraph < std::ssize(ranges) &&
                 output < std::ssize(ranges[subgraph]) &&
                 ranges[subgraph][output].is_given()
             ? ranges[subgraph][output].chosen
             : Range::All();
}

void Candidate::NoteUsed(const std::vector<Sample>& samples) {
  for (const Sample& sample : samples) used.insert(sample.index);
}

absl::StatusOr<Planned> PlanCandidate(const Candidate& candidate) {
  Planned planned = {.model = candidate.model,
                     .threads = candidate.options.threads};
  if (candidate.options.recipe == nullptr)
    planned.target = candidate.options.target;
  std::vector<GraphRanges> ranges = candidate.ranges;
  for (int subgraph = 0; subgraph < std::ssize(ranges); ++subgraph) {
    Subgraph& graph = planned.model.subgraphs[subgraph];
    std::map<const char*, TensorId> added;  // Tied weights stay one tensor.
    for (Operator& op : graph.operators) {
      if (op.outputs.empty()) continue;
      const Place place = {subgraph, op.outputs[0]};
      const auto layer = candidate.rounded.find(place);
      // It may since have been raised beyond its grid.
      if (layer == candidate.rounded.end() ||
          candidate.options.OverrideAt(place).level >
              (layer->second.bits < 8 ? Level::kNone : Level::kFloatMath))
        continue;
      for (const auto& [input, constant] : layer->second.constants) {
        op.inputs[input] = AddTensor(graph, constant);
        if (constant.grid)
          op.inputs[input] =
              added.emplace(constant.data.data(), op.inputs[input])
                  .first->second;
      }
    }
    for (Operator& op : graph.operators) {
      const auto shifts =
          op.outputs.empty() ? candidate.shifts.end()
                             : candidate.shifts.find({subgraph, op.outputs[0]});
      if (shifts == candidate.shifts.end()) continue;
      const int bias = FindDescription(op.code)->IndexOf(Role::kBias);
      std::vector<float> sums = shifts->second;
      std::ranges::transform(graph.tensors[op.inputs[bias]].values<float>(),
                             sums, sums.begin(), std::plus());
      SetConstant(graph, op, bias, std::move(sums));
    }
    ranges[subgraph].resize(graph.tensors.size());
  }
  StoreChannelScales(candidate.scales, planned.model);
  QCAST_ASSIGN_OR_RETURN(planned.plan,
                         MakePlan(planned.model, ranges, candidate.options));
  if (!candidate.options.max_ram) return planned;
  return WithinRam(std::move(planned), ranges, candidate.options);
}

std::map<TensorKey, PrecisionOverride> SaveOverrides(
    const Candidate& candidate) {
  std::map<TensorKey, PrecisionOverride> saved;
  for (int subgraph = 0; subgraph < std::ssize(candidate.model.subgraphs);
       ++subgraph) {
    const std::vector<TensorKey> keys = TensorKeys(candidate.model, subgraph);
    for (const auto& [place, raise] : candidate.options.overrides) {
      if (place.first == subgraph &&
          (raise.level != Level::kNone || raise.block > 0)) {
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

absl::StatusOr<Model> CarryOut(Planned planned, CastForm form) {
  auto& [model, plan, threads, target] = planned;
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
    if (fuses && target) LowerDeclined(graph, *target);
    if (form != CastForm::kInserted) LowerBlocks(graph);
  }
  return std::move(model);
}

absl::StatusOr<Model> FinishCandidate(const Candidate& candidate,
                                      const Model& source) {
  QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(candidate));
  QCAST_ASSIGN_OR_RETURN(Model model, CarryOut(std::move(planned)));
  FitToTarget(model, candidate.options);
  Finalize(model, source);
  return model;
}

absl::StatusOr<int64_t> CandidateSize(Candidate candidate,
                                      const Model& source) {
  candidate.options.searches_scales = false;
  QCAST_ASSIGN_OR_RETURN(const Model model, FinishCandidate(candidate, source));
  QCAST_ASSIGN_OR_RETURN(const std::vector<Buffer> pieces,
                         SerializeModel(model));
  return TotalSize(pieces);
}

}  // namespace qcast
