#include "pipeline/accuracy.h"

#include <algorithm>
#include <cmath>

#include "data/dataset.h"
#include "evaluate/cut.h"
#include "evaluate/metrics/task.h"
#include "improve/precision/size_budget.h"

namespace qcast {
namespace {

using SavedOverrides = std::map<TensorKey, PrecisionOverride>;

// Fewer give no standard error worth the name.
constexpr size_t kLeastBudgetSamples = 8;

absl::Status CheckBudgetCanShow(const Budget& budget, const Model& source,
                                const Split& split) {
  // The caller's metric runs the model itself.
  if (budget.drop && !budget.min_sqnr_db) return absl::OkStatus();
  const absl::Status obstacle =
      Program(source, Device::kCpu).schedule(split.subgraph).obstacle;
  const bool has_sqnr = LastResults(source, split.subgraph) ==
                        source.subgraphs[split.subgraph].outputs;
  QCAST_REQUIRE(has_sqnr || !obstacle.ok() || !budget.min_sqnr_db,
                "--min-sqnr cannot be met, since a choice among boxes has no "
                "SQNR. Give --max-drop, which bounds the loss of mAP.");
  QCAST_REQUIRE(
      obstacle.ok() || has_sqnr,
      "no accuracy budget can be met, since the outputs are not measured: ",
      obstacle.message(),
      ". Leave out the budget, or give Python's quantize() a metric that runs "
      "the model in LiteRT.");
  const size_t count =
      split.fit.size() + split.choose.size() + split.test.size();
  QCAST_REQUIRE(
      count >= kLeastBudgetSamples,
      "there are too few samples to show that a budget is met: ", count,
      ". Give at least ", kLeastBudgetSamples, "; 100 to 500 are usual.");
  return absl::OkStatus();
}

// `reserve` is for what the steps after the choice of int8 layers add.
absl::StatusOr<SavedOverrides> Seek(const AccuracyStep& step, int64_t reserve,
                                    const Model& source,
                                    std::vector<Holdout>& holdouts,
                                    Candidate& candidate, AccuracyLog& log) {
  if (step.saved) {
    QCAST_RETURN_IF_ERROR(RestoreOverrides(*step.saved, candidate));
  } else if (step.output.max_bytes && candidate.options.is_narrow()) {
    QCAST_ASSIGN_OR_RETURN(const int64_t size,
                           CandidateSize(candidate, source));
    QCAST_RETURN_IF_ERROR(SpendBytes(
        step.improve, *step.output.max_bytes - size - reserve, candidate));
    QCAST_ASSIGN_OR_RETURN(const int64_t least,
                           size > *step.output.max_bytes
                               ? CandidateSize(candidate, source)
                               : size);
    QCAST_RETURN_IF_ERROR(step.output.CheckSize(least));
  }
  SavedOverrides bought = SaveOverrides(candidate);
  const Calibration tails = step.budget ? candidate.calibration : Calibration();
  QCAST_RETURN_IF_ERROR(
      Improve(Phase::kAfterSizing, step.improve, candidate, log));
  for (Holdout& holdout : holdouts) {
    if (!step.budget) break;
    QCAST_RETURN_IF_ERROR(
        MeetBudget(*step.budget, source, tails, holdout, candidate, log));
  }
  return bought;
}

}  // namespace

absl::Status CheckMetric(const Model& source, const QuantizeOptions& options) {
  const DataOptions& given = options.run.data;
  MetricOptions metric = options.metric;
  const bool bounds_drop = options.max_drop && !options.metric_drop;
  if (options.labels.empty() && !NamedMetric(metric) && !bounds_drop)
    return absl::OkStatus();
  int subgraph = EntryPoints(source)[0].subgraph;
  std::optional<Dataset> data;
  if (!given.paths.empty()) {
    QCAST_ASSIGN_OR_RETURN(data, Dataset::Open(source, given));
    subgraph = data->KeepFirstEntry().subgraph;
  }
  const Subgraph& graph = source.subgraphs[subgraph];
  if (options.labels.empty()) {
    metric.kind =
        MetricWithoutLabels(graph, metric).value_or(MetricKind::kTop1);
    if (bounds_drop && metric.kind == MetricKind::kTop1) {
      return UsageError(
          "--max-drop needs the samples' classes, or another metric. Give "
          "--labels or --metric.");
    }
  } else {
    QCAST_RETURN_IF_ERROR(LoadLabelsFor(graph, options.labels,
                                        data->SampleNames(), given.arrays,
                                        metric)
                              .status());
  }
  if (!data) return absl::OkStatus();
  if (metric.kind != MetricKind::kTop1) {
    constexpr int64_t kSamplesToTry = 4;
    QCAST_RETURN_IF_ERROR(Evaluator(source, subgraph, options.run)
                              .OnData(source, {.metric = metric,
                                               .labels = options.labels,
                                               .max_samples = kSamplesToTry})
                              .status());
  }
  // These show a small loss on every sample, and the others only on a few.
  if (!bounds_drop || metric.kind == MetricKind::kCosine ||
      metric.kind == MetricKind::kKeypoints)
    return absl::OkStatus();
  // No number shows a loss of nothing, so that counts as a tenth of a point.
  const double needed = std::ceil(100 / std::max(*options.max_drop, 0.1));
  QCAST_REQUIRE(static_cast<double>(data->size()) >= needed,
                "there are too few samples to show --max-drop ",
                *options.max_drop, ": each of the ", data->size(),
                " is worth more than that. Give at least ", needed,
                ", or a larger budget.");
  return absl::OkStatus();
}

absl::StatusOr<SavedOverrides> SeekAccuracy(const AccuracyStep& step,
                                            const Model& source,
                                            std::vector<Holdout>& holdouts,
                                            Candidate& candidate,
                                            AccuracyLog& log) {
  if (step.budget && holdouts.empty())
    return UsageError(
        "an accuracy budget needs samples. Give them with --data.");
  for (const Holdout& holdout : holdouts) {
    if (step.budget)
      QCAST_RETURN_IF_ERROR(
          CheckBudgetCanShow(*step.budget, source, holdout.split()));
  }
  QCAST_RETURN_IF_ERROR(
      Improve(Phase::kBeforeSizing, step.improve, candidate, log));
  if (!step.output.max_bytes || step.saved)
    return Seek(step, 0, source, holdouts, candidate, log);
  const auto start = std::pair(candidate, log);
  for (int64_t reserve = 0;; std::tie(candidate, log) = start) {
    absl::StatusOr<SavedOverrides> bought =
        Seek(step, reserve, source, holdouts, candidate, log);
    if (!bought.ok() || bought->empty()) return bought;
    QCAST_ASSIGN_OR_RETURN(const int64_t size,
                           CandidateSize(candidate, source));
    if (size <= *step.output.max_bytes) return bought;
    reserve = 2 * (reserve + size - *step.output.max_bytes);
  }
}

}  // namespace qcast
