#include "pipeline/finish.h"

#include <algorithm>

#include "rewrite/casts.h"
#include "rewrite/verify.h"
#include "targets/timing.h"

namespace qcast {
namespace {

// For --stage calibrated to show.
void StoreRanges(const std::vector<GraphRanges>& ranges, Model& model) {
  for (size_t subgraph = 0; subgraph < ranges.size(); ++subgraph) {
    for (size_t id = 0; id < ranges[subgraph].size(); ++id) {
      Tensor& tensor = model.subgraphs[subgraph].tensors[id];
      if (tensor.is_float() && !tensor.is_constant()) {
        tensor.stored_range = ranges[subgraph][id].chosen;
      }
    }
  }
}

void WarnOf(const Plan& plan, Summary& summary) {
  std::ranges::copy(plan.warnings, std::back_inserter(summary.warnings));
  if (std::ranges::all_of(plan.subgraphs, [](const SubgraphPlan& steps) {
        return std::ranges::count(steps.operators, Precision::kAsGiven,
                                  &OperatorPlan::precision) ==
               std::ssize(steps.operators);
      })) {
    summary.warnings.emplace_back(
        "nothing was quantized: the model is quantized already, or has "
        "nothing that this mode can take.");
  }
}

void NoteFallbacks(const Planned& planned, Summary& summary) {
  for (int subgraph = 0; subgraph < std::ssize(planned.plan.subgraphs);
       ++subgraph) {
    const Subgraph& graph = planned.model.subgraphs[subgraph];
    for (size_t index = 0; index < graph.operators.size(); ++index) {
      const Operator& op = graph.operators[index];
      const std::string& reason =
          planned.plan.subgraphs[subgraph].operators[index].fallback;
      if (reason.empty() || op.outputs.empty()) continue;
      summary.fallbacks.push_back(
          {subgraph, op.name(), graph.tensors[op.outputs[0]].name, reason});
    }
  }
  if (summary.fallbacks.empty()) return;
  summary.warnings.push_back(absl::StrCat(
      "some weights fall back to another format (", summary.fallbacks.size(),
      " in all). For '", summary.fallbacks[0].name, "' it is ",
      summary.fallbacks[0].reason, "."));
}

absl::StatusOr<Model> Rewrite(const ExportStep& step,
                              const Candidate& candidate, Summary& summary) {
  if (step.stage < Stage::kCasts) {
    Model model = candidate.model;
    if (step.stage == Stage::kCalibrated) StoreRanges(candidate.ranges, model);
    return model;
  }
  QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(candidate));
  WarnOf(planned.plan, summary);
  NoteFallbacks(planned, summary);
  const CastForm form =
      step.stage != Stage::kFused ? CastForm::kInserted
      : step.emit == Emit::kQdq || step.emit == Emit::kStablehloQdq
          ? CastForm::kFolded
          : CastForm::kFused;
  QCAST_ASSIGN_OR_RETURN(Model model, CarryOut(std::move(planned), form));
  if (form == CastForm::kFused) FitToTarget(model, candidate.options);
  // The plan covers only the ports that came as floats.
  for (const EntryPoint& entry : EntryPoints(model)) {
    if (step.io) {
      ConvertPorts(model.subgraphs[entry.subgraph], *step.io);
    }
  }
  return model;
}

}  // namespace

absl::Status ExportStep::CheckSize(int64_t size) const {
  QCAST_REQUIRE(
      size <= max_bytes.value_or(size), "--max-size is ", *max_bytes,
      " bytes, and the model takes ", size,
      ". Allow more, or use fewer bits with --weights or a larger --block.");
  return absl::OkStatus();
}

absl::StatusOr<Finished> Finish(const LoadedModel& source,
                                const ExportStep& step,
                                const Candidate& candidate, Summary summary) {
  QCAST_ASSIGN_OR_RETURN(Model model, Rewrite(step, candidate, summary));
  const Target& target = candidate.options.target;
  // TFLite Micro finds no weights that follow the flatbuffer.
  if (target.runtime == Runtime::kMicro) model.uses_offset_buffers = false;
  Quantized result = {.summary = std::move(summary)};
  QCAST_RETURN_IF_ERROR(
      Package(model, source, step.emit, result,
              {step.elides_weights, step.stage == Stage::kCasts}));
  if (step.is_final() && !IsStablehlo(step.emit)) {
    ModelInfo& info = result.summary.model;
    QCAST_RETURN_IF_ERROR(step.CheckSize(info.size_bytes));
    QCAST_RETURN_IF_ERROR(
        VerifyOnTarget(model, target, result.summary.warnings));
    AddObstacles(model, target, info);
    if (step.emit == Emit::kC) info.arena = PredictArena(model);
    const std::optional<int64_t>& max_ram = candidate.options.max_ram;
    QCAST_REQUIRE(!max_ram || info.arena->needed <= *max_ram, "--max-ram is ",
                  *max_ram, " bytes, and the arena needs ", info.arena->needed,
                  ". Allow more, or try --io int8, --granularity tensor or a "
                  "smaller --input-shape.");
    if (!target.times.empty()) {
      const int subgraph = EntryPoints(model)[0].subgraph;
      result.summary.predicted_speed =
          ModelTime(source.model, subgraph, target) /
          ModelTime(model, subgraph, target);
    }
  }
  return Finished{std::move(model), std::move(result)};
}

}  // namespace qcast
