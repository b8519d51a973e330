#include "pipeline/job.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "calibrate/calibrator.h"
#include "calibrate/ranges_file.h"
#include "data/labels.h"
#include "kernels/gpu/session.h"
#include "pipeline/accuracy/checker.h"
#include "pipeline/accuracy/fit_size.h"
#include "pipeline/accuracy/matrices.h"
#include "pipeline/accuracy/seek.h"
#include "pipeline/check.h"
#include "pipeline/mode.h"
#include "pipeline/ports.h"
#include "pipeline/remedy.h"
#include "pipeline/repair.h"
#include "rewrite/recipe/recipe.h"

namespace qcast {
namespace {

constexpr size_t kMostBytesToCheck = 2'000'000'000;

class Job {
 public:
  Job(const LoadedModel& source, JobSettings& settings,
      std::optional<AccuracyLog::Repair> repair = {})
      : source_(source), settings_(settings), options_(settings.options) {
    summary_.accuracy.repair = std::move(repair);
  }

  absl::StatusOr<Attempt> Run() && {
    QCAST_RETURN_IF_ERROR(Prepare());
    const bool rewrites = options_.stage >= Stage::kCasts;
    Attempt attempt = {candidate_, summary_};
    if (rewrites) {
      QCAST_ASSIGN_OR_RETURN(attempt, SeekIn(summary_.mode));
    }
    QCAST_ASSIGN_OR_RETURN(
        attempt.finished,
        Finish(source_, options_, attempt.candidate, attempt.summary));
    if (rewrites && options_.has_floor() && !IsTooLargeToCheck()) {
      QCAST_ASSIGN_OR_RETURN(
          attempt, HoldFloor(source_, options_, std::move(attempt),
                             [this](Mode mode) { return SeekIn(mode); }));
    }
    if (attempt.gap.is_ruined || attempt.needs_steps) return attempt;
    // A mode in the saved recipe would rule out the same repair.
    if (!attempt.summary.accuracy.repair)
      settings_.options.mode = summary_.mode;
    Summary& summary = attempt.finished.result.summary;
    if (options_.emit != Emit::kMlir)
      QCAST_RETURN_IF_ERROR(Check(attempt, summary));
    if (attempt.gap.is_below()) {
      summary.warnings.push_back(absl::StrCat(
          attempt.gap.fact, ", and the flags or the target allow no more ",
          "precision. --report shows which layers are to blame."));
    }
    if (options_.run.gpu != nullptr)
      options_.run.gpu->MoveWarningsTo(summary.warnings);
    summary.warnings.insert(summary.warnings.begin(), notes_.begin(),
                            notes_.end());
    return attempt;
  }

 private:
  // All that comes before the accuracy steps.
  absl::Status Prepare() {
    GraphOptions graph = options_.graph;
    graph.integer_only = options_.strict;
    QCAST_ASSIGN_OR_RETURN(model_,
                           PrepareGraph(source_.model, graph, options_.stage));
    QCAST_ASSIGN_OR_RETURN(plan_options_, ChoosePlanOptions(model_, options_));
    plan_options_.recipe = settings_.rules;
    summary_.mode = plan_options_.mode;
    summary_.may_use_float = !plan_options_.integer_only();
    summary_.may_use_int16 = plan_options_.target.Has(Form::kInt16);
    if (summary_.mode != Mode::kStatic && options_.run.data.paths.empty() &&
        !options_.run.data.state.feedback.empty()) {
      return UsageError(
          "--feed would do nothing without --data. Leave it out.");
    }
    QCAST_ASSIGN_OR_RETURN(
        notes_, Survey(model_, settings_.options.run, options_.labels));
    QCAST_RETURN_IF_ERROR(CheckLabels());
    if (options_.stage < Stage::kCalibrated) return absl::OkStatus();
    QCAST_RETURN_IF_ERROR(LoadRangesFiles());
    QCAST_RETURN_IF_ERROR(summary_.mode == Mode::kStatic ? Calibrate()
                                                         : TakeSamples());
    QCAST_RETURN_IF_ERROR(calibration_.CheckWhole());
    QCAST_RETURN_IF_ERROR(CheckSamplesDiffer(calibration_));
    return FindRanges();
  }

  Estimator estimator() const {
    const bool is_fast = options_.effort == Effort::kFast &&
                         options_.estimator == Estimator::kAuto;
    return is_fast ? Estimator::kMinMax : options_.estimator;
  }

  absl::Status LoadRangesFiles() {
    if (options_.ranges.empty()) return absl::OkStatus();
    const auto hash = ModelHash(source_.file);
    std::vector<Calibration> wholes;
    for (const std::string& path : options_.ranges) {
      QCAST_ASSIGN_OR_RETURN(Calibration part,
                             LoadRanges(path, hash, options_.contents));
      QCAST_RETURN_IF_ERROR(At(CheckRangesFit(part, model_), path));
      QCAST_RETURN_IF_ERROR(At(calibration_.Merge(part), path));
      if (!part.is_whole_run()) continue;
      QCAST_REQUIRE(
          std::ranges::count(wholes, part.tensors, &Calibration::tensors) == 0,
          path, ": its samples are given twice. Give each file once.");
      wholes.push_back({.tensors = std::move(part.tensors)});
    }
    return absl::OkStatus();
  }

  absl::Status Calibrate() {
    const Program program = MakeProgram(model_, options_.run);
    if (!options_.run.data.paths.empty()) {
      QCAST_ASSIGN_OR_RETURN(
          const Calibration own,
          CalibrateGraph(program, options_.run, options_.effort,
                         estimator() != Estimator::kMinMax));
      QCAST_RETURN_IF_ERROR(At(calibration_.Merge(own), "--data"));
    }
    summary_.samples = calibration_.samples;
    if (summary_.samples > 0) {
      summary_.warnings = CalibrationWarnings(program, calibration_);
    }
    for (int subgraph = 0; subgraph < std::ssize(model_.subgraphs);
         ++subgraph) {
      const bool is_blocked = !program.schedule(subgraph).obstacle.ok();
      plan_options_.gaps.emplace_back(
          summary_.samples == 0 ? "it has no range, and there is no --data"
          : is_blocked          ? kUnmeasurable
                                : "");
    }
    const bool lacks_histograms =
        std::ranges::any_of(calibration_.tensors, [](const auto& entry) {
          return entry.second.histogram.empty() && !entry.second.pinned;
        });
    if (lacks_histograms && estimator() != Estimator::kMinMax &&
        estimator() != Estimator::kAuto) {
      summary_.warnings.emplace_back(
          "the ranges were made with --effort fast and have no histograms, so "
          "--estimator falls back to minmax.");
    }
    return absl::OkStatus();
  }

  // The other modes use data only for the weights, and to check the result.
  absl::Status TakeSamples() {
    if (options_.run.data.paths.empty()) return absl::OkStatus();
    const bool only_checks =
        options_.effort == Effort::kFast || summary_.mode == Mode::kFloat16;
    QCAST_ASSIGN_OR_RETURN(
        calibration_.reservoir,
        PickSamples(
            model_, options_.run,
            ReservoirCapacity(
                model_, only_checks
                            ? kSamplesToCheck
                            : CalibratorOptions().max_reservoir_samples)));
    return absl::OkStatus();
  }

  // An edited name that matches nothing would otherwise change nothing,
  // silently.
  void WarnOfStrayRanges() {
    std::set<TensorKey> known;
    for (int subgraph = 0; subgraph < std::ssize(model_.subgraphs);
         ++subgraph) {
      for (TensorKey& key : TensorKeys(model_, subgraph)) {
        known.insert(std::move(key));
      }
    }
    for (const auto& [key, statistics] : calibration_.tensors) {
      if (!statistics.pinned || known.contains(key)) continue;
      summary_.warnings.push_back(
          absl::StrCat("the ranges file lists '", key.name,
                       "', which the model does not have."));
    }
  }

  absl::Status FindRanges() {
    candidate_.ranges.resize(model_.subgraphs.size());
    if (summary_.mode != Mode::kStatic) return absl::OkStatus();
    WarnOfStrayRanges();
    summary_.input_ranges = SeenInputRanges(candidate_);
    QCAST_RETURN_IF_ERROR(SettlePorts(options_, candidate_, summary_.warnings));
    const StorageType& storage = options_.graph.activations;
    RangeOptions& ranges = candidate_.range_options;
    ranges = {.estimator = estimator(),
              .steps = static_cast<int>(storage.max() - storage.min())};
    for (const WildSample& wild : FindWildSamples(model_, calibration_)) {
      if (options_.estimator != Estimator::kMinMax) {
        ranges.wild_samples.insert(wild.index);
      }
    }
    calibration_.reservoir.Remove(ranges.wild_samples);
    for (int subgraph = 0; subgraph < std::ssize(candidate_.ranges);
         ++subgraph) {
      candidate_.ChooseRanges(subgraph);
    }
    return absl::OkStatus();
  }

  std::optional<int64_t> max_bytes() const {
    return options_.MaxBytes(static_cast<int64_t>(source_.file.size()));
  }

  // `reserve` is for what the steps after the choice of int8 layers add.
  absl::Status Seek(int64_t reserve, Candidate& candidate, Summary& summary) {
    MatrixSteps matrices(options_.effort, candidate, summary.accuracy);
    QCAST_RETURN_IF_ERROR(matrices.Balance());
    if (settings_.overrides) {
      QCAST_RETURN_IF_ERROR(RestoreOverrides(*settings_.overrides, candidate));
    } else if (max_bytes() && plan_options_.is_narrow()) {
      QCAST_ASSIGN_OR_RETURN(const int64_t size,
                             CandidateSize(candidate, source_.model));
      QCAST_RETURN_IF_ERROR(CheckSize(size, source_, options_));
      QCAST_RETURN_IF_ERROR(SpendBytes(*max_bytes() - size - reserve,
                                       matrices.samples(), candidate));
    }
    found_overrides_ = SaveOverrides(candidate);
    QCAST_RETURN_IF_ERROR(matrices.Round());
    return SeekAccuracy(source_.model, options_, candidate, summary);
  }

  // The accuracy steps in that mode, within --max-size.
  absl::StatusOr<Attempt> SeekIn(Mode mode) {
    Attempt start = {candidate_, summary_};
    start.candidate.options.mode = start.summary.mode = mode;
    if (mode != summary_.mode) {
      start.candidate.ranges.assign(candidate_.ranges.size(), {});
      start.summary.samples = 0;
    }
    if (settings_.rules != nullptr) {
      std::ranges::copy(
          settings_.rules->Warnings(!calibration_.reservoir.samples().empty()),
          std::back_inserter(start.summary.warnings));
    }
    for (int64_t reserve = 0;;) {
      Attempt attempt = start;
      QCAST_RETURN_IF_ERROR(Seek(reserve, attempt.candidate, attempt.summary));
      if (max_bytes() && !settings_.overrides && !found_overrides_.empty()) {
        QCAST_ASSIGN_OR_RETURN(const int64_t size,
                               CandidateSize(attempt.candidate, source_.model));
        if (size > *max_bytes()) {
          reserve = 2 * (reserve + size - *max_bytes());
          continue;
        }
      }
      if (max_bytes() || settings_.overrides)
        settings_.overrides = found_overrides_;
      return attempt;
    }
  }

  // Reads the labels, so that wrong ones stop the job before it does any work.
  absl::Status CheckLabels() const {
    if (options_.labels.empty()) return absl::OkStatus();
    QCAST_ASSIGN_OR_RETURN(Dataset data,
                           Dataset::Open(model_, options_.run.data));
    QCAST_RETURN_IF_ERROR(LoadLabels(options_.labels, data.SampleNames(),
                                     options_.run.data.arrays)
                              .status());
    if (!options_.max_drop || options_.metric_drop) return absl::OkStatus();
    data.KeepFirstEntry();
    // No number shows a loss of nothing, so that counts as a tenth of a point.
    const double needed = std::ceil(100 / std::max(*options_.max_drop, 0.1));
    QCAST_REQUIRE(static_cast<double>(data.size()) >= needed,
                  "there are too few samples to show --max-drop ",
                  *options_.max_drop, ": each of the ", data.size(),
                  " is worth more than that. Give at least ", needed,
                  ", or a larger budget.");
    return absl::OkStatus();
  }

  bool IsTooLargeToCheck() const {
    return source_.file.size() > kMostBytesToCheck;
  }

  absl::Status Check(const Attempt& attempt, Summary& summary) const {
    const Checker checker(source_.model, options_, attempt.candidate);
    const std::vector<int> subgraphs = checker.Subgraphs();
    if (subgraphs.empty()) return absl::OkStatus();
    const bool takes_all =
        !options_.run.data.paths.empty() &&
        (options_.report || !options_.labels.empty() || options_.has_budget());
    if (!takes_all && IsTooLargeToCheck()) {
      summary.warnings.emplace_back(
          "accuracy is not measured, as that takes four times the model's size "
          "in memory. `quantize compare` does it.");
      return absl::OkStatus();
    }
    if (!takes_all && !options_.report && attempt.check) {
      return AddCheck(*attempt.check, summary);
    }
    using enum Checker::Samples;
    return AddCheck(
        checker.Compare(attempt.finished.model, subgraphs[0],
                        takes_all ? kAllUnseen : kFewUnseen, options_.report),
        summary);
  }

  const LoadedModel& source_;
  JobSettings& settings_;
  const QuantizeOptions& options_;
  std::vector<std::string> notes_;  // On how the data is read.
  std::map<TensorKey, PrecisionOverride> found_overrides_;
  // As they are before the accuracy steps.
  Summary summary_;
  Candidate candidate_;
  Model& model_ = candidate_.model;
  Calibration& calibration_ = candidate_.calibration;
  PlanOptions& plan_options_ = candidate_.options;
};

absl::StatusOr<Attempt> TryJob(const LoadedModel& source,
                               JobSettings& settings) {
  const JobSettings given = settings;
  QCAST_ASSIGN_OR_RETURN(Attempt first, Job(source, settings).Run());
  if (!first.needs_steps) return first;
  const AccuracyLog::Repair repair = {
      .cause = std::exchange(first, {}).gap.fact, .took_steps = true};
  settings = given;
  settings.options.effort = Effort::kDefault;
  absl::StatusOr<Attempt> second = Job(source, settings, repair).Run();
  settings.options.effort = given.options.effort;
  return second;
}

}  // namespace

absl::StatusOr<Quantized> RunJob(const LoadedModel& source,
                                 JobSettings& settings) {
  const JobSettings given = settings;
  QCAST_ASSIGN_OR_RETURN(Attempt attempt, TryJob(source, settings));
  if (!attempt.gap.is_ruined) return std::move(attempt.finished.result);
  const FloorGap gap = std::exchange(attempt, {}).gap;
  return RefuseRuined(
      gap, given, [&](JobSettings other) -> absl::StatusOr<FloorGap> {
        QCAST_ASSIGN_OR_RETURN(const Attempt trial, TryJob(source, other));
        return trial.gap;
      });
}

}  // namespace qcast
