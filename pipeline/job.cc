#include "pipeline/job.h"

#include <algorithm>

#include "evaluate/continuation.h"
#include "formats/tflite/writer.h"
#include "improve/own_texts.h"
#include "improve/probes.h"
#include "kernels/gpu/session.h"
#include "pipeline/accuracy.h"
#include "pipeline/calibration.h"
#include "pipeline/mode.h"
#include "pipeline/plans.h"
#include "pipeline/remedy.h"
#include "pipeline/repair.h"
#include "pipeline/without_data.h"
#include "rewrite/passes.h"
#include "rewrite/recipe/recipe.h"
#include "targets/timing.h"

namespace qcast {
namespace {

constexpr int64_t kMostBytesToEvaluate = 2'000'000'000;
// Outputs that vary by less than 1% of their size hardly depend on the input.
constexpr double kLeastVariation = 1e-4;
constexpr int64_t kLeastSamplesForVariation = 4;

int64_t CountLstms(const Model& model) {
  int64_t count = 0;
  for (const Subgraph& graph : model.subgraphs) {
    count += std::ranges::count(
        graph.operators, OpCode::UNIDIRECTIONAL_SEQUENCE_LSTM, &Operator::code);
  }
  return count;
}

// One that qcast has no kernels for is only a warning.
absl::Status AddCheck(absl::StatusOr<Comparison> check, Summary& summary) {
  if (absl::IsUnimplemented(check.status())) {
    summary.warnings.push_back(
        absl::StrCat("accuracy is not measured: ", check.status().message()));
    return absl::OkStatus();
  }
  QCAST_RETURN_IF_ERROR(check.status());
  if (check->outputs.empty() && check->layers.empty() && !check->task)
    return absl::OkStatus();
  summary.check = *std::move(check);
  std::ranges::copy(summary.check->warnings,
                    std::back_inserter(summary.warnings));
  if (summary.check->samples >= kLeastSamplesForVariation &&
      !summary.check->outputs.empty() &&
      std::ranges::all_of(summary.check->outputs, [](const auto& output) {
        return output.variation < kLeastVariation;
      })) {
    summary.warnings.emplace_back(
        "the float model's output barely varies from sample to sample. Check "
        "that the samples differ, and that they are scaled as in training "
        "(--mean, --std).");
  }
  return absl::OkStatus();
}

// Hands each step the options that it needs.
class Job {
 public:
  Job(const LoadedModel& source, JobSettings& settings,
      std::optional<AccuracyLog::Repair> repair = {})
      : source_(source),
        settings_(settings),
        options_(settings.options),
        output_{options_.emit, options_.stage,
                options_.io || options_.float_io
                    ? std::make_optional(options_.io)
                    : std::nullopt,
                options_.MaxBytes(source.size()), options_.elide_weights} {
    start_.summary.accuracy.repair = std::move(repair);
  }

  absl::StatusOr<Attempt> Run() && {
    QCAST_RETURN_IF_ERROR(Simplify());
    QCAST_RETURN_IF_ERROR(SurveySamples());
    if (options_.stage >= Stage::kCalibrated)
      QCAST_RETURN_IF_ERROR(Calibrate());
    const bool rewrites = options_.stage >= Stage::kCasts;
    const Mode mode = start_.summary.mode;
    QCAST_ASSIGN_OR_RETURN(Attempt attempt,
                           rewrites ? ImproveIn(mode) : start_);
    QCAST_ASSIGN_OR_RETURN(
        attempt.finished,
        Finish(source_, output_, attempt.candidate, attempt.summary));
    if (rewrites && options_.has_floor() && may_evaluate()) {
      const FloorStep floor = {
          output_, !options_.has_budget(), is_fast(),
          FallbackModes(options_, start_.candidate.options),
          [this](Mode other) { return ImproveIn(other); }};
      QCAST_ASSIGN_OR_RETURN(
          attempt, HoldFloor(floor, source_, holdouts_, std::move(attempt)));
    }
    if (attempt.gap.is_ruined || attempt.needs_steps) return attempt;
    if (splits_.empty() && output_.is_final() && mode != Mode::kStatic) {
      const auto restart = [&](const Split& split) -> absl::StatusOr<Attempt> {
        splits_ = {split};
        QCAST_ASSIGN_OR_RETURN(Attempt other, ImproveIn(mode));
        QCAST_ASSIGN_OR_RETURN(
            other.finished,
            Finish(source_, output_, other.candidate, other.summary));
        return other;
      };
      QCAST_ASSIGN_OR_RETURN(
          attempt, UseSyntheticSamples({options_.run, options_.effort, restart},
                                       source_, std::move(attempt)));
    }
    // A mode in the saved recipe would rule out the same repair, or the same
    // float operators for speed.
    if (!attempt.summary.accuracy.repair &&
        (mode != Mode::kDynamic || attempt.candidate.options.is_narrow() ||
         attempt.candidate.options.overrides.empty()))
      settings_.options.mode = mode;
    Summary& summary = attempt.finished.result.summary;
    if (options_.emit != Emit::kMlir)
      QCAST_RETURN_IF_ERROR(Test(attempt, summary));
    if (summary.check && splits_[0].has_texts()) {
      Model quantized = attempt.finished.model;
      QCAST_RETURN_IF_ERROR(MakeRunnable(quantized));
      QCAST_RETURN_IF_ERROR(AddContinuation(source_.model, quantized,
                                            options_.run, *summary.check));
    } else if (options_.report && output_.is_final() && summary.check &&
               may_evaluate()) {
      QuantizeOptions open = options_;
      open.mode.reset();
      QCAST_ASSIGN_OR_RETURN(
          summary.plans,
          FindPlans(source_, attempt, start_.candidate,
                    FallbackModes(open, attempt.candidate.options),
                    holdouts_[0]));
    }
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
  bool is_fast() const { return options_.effort == Effort::kFast; }
  bool may_evaluate() const {
    // Texts need no room for either model.
    return source_.size() <= kMostBytesToEvaluate ||
           (!splits_.empty() && splits_[0].has_texts());
  }

  absl::Status Simplify() {
    GraphOptions graph = options_.graph;
    graph.integer_only = options_.strict;
    Candidate& candidate = start_.candidate;
    QCAST_ASSIGN_OR_RETURN(candidate.model,
                           PrepareGraph(source_.model, graph, options_.stage));
    QCAST_RETURN_IF_ERROR(NoteLostState());
    QCAST_ASSIGN_OR_RETURN(candidate.options,
                           ChoosePlanOptions(candidate.model, options_));
    candidate.options.recipe = settings_.rules;
    start_.summary.mode = candidate.options.mode;
    start_.summary.may_use_float = !candidate.options.integer_only();
    start_.summary.may_use_int16 = candidate.options.target.Has(Form::kInt16);
    return absl::OkStatus();
  }

  absl::Status NoteLostState() {
    if (CountLstms(start_.candidate.model) == CountLstms(source_.model))
      return absl::OkStatus();
    const std::string fact = absl::StrCat(
        "the target '", options_.graph.target.name,
        "' has no variable tensors, so each LSTM is unrolled, and starts from "
        "zero in every call");
    if (options_.run.data.state.keep)
      return UsageError(fact, ". --keep-state does not go with that.");
    start_.summary.warnings.push_back(fact + ".");
    return absl::OkStatus();
  }

  // So that wrong data or labels stop the job before it does any work.
  absl::Status SurveySamples() {
    const Model& model = start_.candidate.model;
    const DataOptions& given = options_.run.data;
    if (start_.summary.mode != Mode::kStatic && given.paths.empty() &&
        !given.state.feedback.empty()) {
      return UsageError(
          "--feed would do nothing without --data. Leave it out.");
    }
    QCAST_ASSIGN_OR_RETURN(
        notes_, Survey(model, settings_.options.run, options_.labels));
    return CheckMetric(source_.model, options_);
  }

  absl::Status WriteTexts() {
    if (is_fast() || start_.summary.mode == Mode::kFloat16)
      return absl::OkStatus();
    QCAST_ASSIGN_OR_RETURN(
        start_.summary.wrote_samples,
        AddOwnTexts(start_.candidate.model, options_.run, splits_));
    return absl::OkStatus();
  }

  absl::Status Calibrate() {
    Candidate& candidate = start_.candidate;
    const bool has_samples =
        !options_.run.data.paths.empty() || !options_.ranges.empty();
    if (!has_samples) QCAST_RETURN_IF_ERROR(WriteTexts());
    QCAST_RETURN_IF_ERROR(CalibrateCandidate(
        {options_.run, options_.effort, options_.estimator, options_.ranges,
         options_.contents, options_.input_ranges, options_.output_ranges,
         splits_.empty() ? std::vector<Sample>() : splits_[0].fit},
        source_, candidate, start_.summary));
    if (splits_.empty())
      splits_ = SplitSamples(candidate.model, candidate.calibration.reservoir);
    if (has_samples && !splits_.empty()) QCAST_RETURN_IF_ERROR(WriteTexts());
    for (const Split& split : splits_)
      holdouts_.emplace_back(source_.model, split, options_.run,
                             options_.labels, options_.metric,
                             WithinPins(candidate, split.subgraph));
    return absl::OkStatus();
  }

  std::map<int, double> FloatTimes() const {
    const Model& model = start_.candidate.model;
    std::map<int, double> times;
    for (const EntryPoint& entry : EntryPoints(model))
      times[entry.subgraph] =
          ModelTime(model, entry.subgraph, options_.graph.target);
    return times;
  }

  std::optional<double> BudgetDb() const {
    if (!options_.has_budget()) return std::nullopt;
    return std::max(options_.min_sqnr.value_or(0),
                    options_.max_drop ? kPoorSqnrDb + kAboveFloorDb : 0);
  }

  std::optional<Budget> MakeBudget() const {
    if (!options_.has_budget()) return std::nullopt;
    // Zero only turns the floor off.
    Budget budget = {options_.min_sqnr == 0 ? std::nullopt : options_.min_sqnr,
                     options_.max_drop};
    if (options_.has_floor() && MayRaise(start_.candidate.options))
      budget.above_floor_db = 0;
    if (!options_.metric_drop) return budget;
    budget.drop = [this](const Model& model) -> absl::StatusOr<double> {
      QCAST_ASSIGN_OR_RETURN(const std::vector<Buffer> pieces,
                             SerializeModel(model));
      return options_.metric_drop(pieces);
    };
    return budget;
  }

  absl::StatusOr<Attempt> ImproveIn(Mode mode) {
    Attempt attempt = start_;
    Candidate& candidate = attempt.candidate;
    Summary& summary = attempt.summary;
    if (mode != summary.mode) {
      candidate.options.mode = summary.mode = mode;
      candidate.ranges.assign(candidate.ranges.size(), {});
      summary.samples = 0;
    }
    if (settings_.rules != nullptr)
      std::ranges::copy(settings_.rules->Warnings(!splits_.empty()),
                        std::back_inserter(summary.warnings));
    const AccuracyStep step = {
        {.splits = splits_,
         .run = options_.run,
         .effort = options_.effort,
         .budget_db = BudgetDb(),
         .has_floor = options_.has_floor(),
         .float_times = FloatTimes(),
         .keeps_mode = options_.mode.has_value() && mode != Mode::kStatic,
         .may_evaluate = may_evaluate()},
        MakeBudget(),
        output_,
        settings_.overrides};
    QCAST_ASSIGN_OR_RETURN(
        auto bought, SeekAccuracy(step, source_.model, holdouts_, candidate,
                                  summary.accuracy));
    if (output_.max_bytes || settings_.overrides)
      settings_.overrides = std::move(bought);
    return attempt;
  }

  // The summary's figures.
  absl::Status Test(const Attempt& attempt, Summary& summary) {
    if (holdouts_.empty()) return absl::OkStatus();
    const Model& model = attempt.finished.model;
    const std::set<int64_t>& used = attempt.candidate.used;
    const bool has_texts = splits_[0].has_texts();
    if (!options_.run.data.paths.empty() &&
        ((options_.report && !has_texts) || !options_.labels.empty() ||
         options_.has_budget())) {
      return AddCheck(holdouts_[0].TestOnAll(model, used, options_.report),
                      summary);
    }
    if (!may_evaluate()) {
      summary.warnings.emplace_back(
          "accuracy is not measured, as that takes four times the model's size "
          "in memory. `quantize compare` does it.");
      return absl::OkStatus();
    }
    return AddCheck(
        (!options_.report || has_texts) && attempt.check
            ? *attempt.check
            : holdouts_[0].TestOnFew(model, used, FewSamples(is_fast()),
                                     options_.report),
        summary);
  }

  const LoadedModel& source_;
  JobSettings& settings_;
  const QuantizeOptions& options_;
  ExportStep output_;
  std::vector<std::string> notes_;  // On how the data is read.
  Attempt start_;                   // As it is before the accuracy steps.
  std::vector<Split> splits_;
  std::vector<Holdout> holdouts_;  // By split.
};

absl::StatusOr<Attempt> TryJob(const LoadedModel& source,
                               JobSettings& settings) {
  const JobSettings given = settings;
  QCAST_ASSIGN_OR_RETURN(Attempt first, Job(source, settings).Run());
  if (!first.needs_steps) return first;
  const AccuracyLog::Repair repair = {.cause = std::exchange(first, {}).cause(),
                                      .took_steps = true};
  settings = given;
  settings.options.effort = Effort::kDefault;
  absl::StatusOr<Attempt> second = Job(source, settings, repair).Run();
  settings.options.effort = given.options.effort;
  return second;
}

}  // namespace

absl::StatusOr<Quantized> RunJob(const LoadedModel& source,
                                 JobSettings& settings) {
  settings.options.run.data.generates = settings.options.labels.empty();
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
