#include "pipeline/accuracy/seek.h"

#include <algorithm>

#include "formats/tflite/writer.h"
#include "pipeline/accuracy/budget.h"
#include "pipeline/accuracy/checker.h"
#include "pipeline/accuracy/improve.h"
#include "pipeline/check.h"
#include "pipeline/steps.h"

namespace qcast {
namespace {

// What guides the search for a budget.
constexpr size_t kGuideSamples = 256;
constexpr int64_t kGuideBytes = 256 << 20;
constexpr size_t kLeastUnseenSamples = 16;
// The float model has to be this far above the budget to leave room for
// rounding.
constexpr double kHeadroomDb = 12;
// What a budget in points of top-1 is taken to need.
constexpr double kMaxDropDb = 40;
// Fewer give no standard error worth the name.
constexpr size_t kLeastBudgetSamples = 8;
// A model is repaired on the few samples that showed it to be poor, and has to
// hold on others. So it aims at half the floor's error.
constexpr double kAboveFloorDb = 6;

class Seeker {
 public:
  Seeker(const Model& source, const QuantizeOptions& options, int subgraph,
         Candidate& candidate, AccuracyLog& log)
      : source_(source),
        options_(options),
        subgraph_(subgraph),
        candidate_(candidate),
        log_(log),
        checker_(source, options, candidate),
        split_(SampleSplit::Of(candidate, subgraph)) {}

  absl::Status Run() {
    ImproveOptions steps = {options_.effort, options_.run};
    if (!options_.has_budget()) return Improve(steps);
    QCAST_RETURN_IF_ERROR(CheckBudgetCanShow());
    QCAST_ASSIGN_OR_RETURN(std::vector<Sample> guides,
                           Guides(checker_.ReadsData(subgraph_)));
    QCAST_ASSIGN_OR_RETURN(
        const Judge judge,
        Judge::Create(candidate_.model, Judge::Probes::kOutputs,
                      std::move(guides), options_.run));
    QCAST_REQUIRE(!judge.probes().empty(),
                  "an accuracy budget needs a float output that qcast can "
                  "compute. Leave out the budget.");
    const double goal_db = min_sqnr().value_or(kMaxDropDb);
    QCAST_ASSIGN_OR_RETURN(const Judge::Verdict start,
                           judge.Measure(candidate_));
    steps.expects_raises = start.worst_sqnr_db() < goal_db;
    const Candidate plain = candidate_;
    const AccuracyLog log = log_;
    QCAST_RETURN_IF_ERROR(Improve(steps));
    QCAST_ASSIGN_OR_RETURN(const Judge::Verdict ceiling,
                           judge.MeasureFloat(candidate_));
    // No precision wins back what RELU6 clips.
    if (ceiling.worst_sqnr_db() < goal_db + kHeadroomDb) {
      candidate_ = plain;
      log_ = log;
      steps.may_clip = false;
      QCAST_RETURN_IF_ERROR(Improve(steps));
    }
    Budget budget = {.min_sqnr_db = min_sqnr(),
                     .max_drop_points = options_.max_drop,
                     .compare = CompareOn(Checker::Samples::kAll),
                     .compare_unseen = CompareOn(Checker::Samples::kAllUnseen)};
    if (options_.has_floor() && MayRaise(candidate_.options))
      budget.above_floor_db = 0;
    if (options_.metric_drop) {
      budget.drop = [this](const Candidate& candidate) {
        return MetricDrop(candidate);
      };
    }
    const Tails tails(candidate_.model, subgraph_, plain.calibration,
                      candidate_.range_options);
    return MeetBudget(budget, judge, tails, subgraph_, candidate_, log_)
        .status();
  }

  absl::StatusOr<double> RaiseAboveFloor() {
    QCAST_ASSIGN_OR_RETURN(std::vector<Sample> guides, Guides(false));
    QCAST_ASSIGN_OR_RETURN(
        const Judge judge,
        Judge::Create(candidate_.model, Judge::Probes::kOutputs,
                      std::move(guides), options_.run));
    if (judge.probes().empty()) return 0;
    const Tails tails(candidate_.model, subgraph_, candidate_.calibration,
                      candidate_.range_options);
    return MeetBudget(
        {.above_floor_db = kAboveFloorDb,
         .uses_blame = IsBlameAffordable(candidate_.model),
         .compare = CompareOn(Checker::Samples::kReservoir),
         .compare_unseen = CompareOn(Checker::Samples::kFewUnseen)},
        judge, tails, subgraph_, candidate_, log_);
  }

 private:
  // Zero only turns the floor off.
  std::optional<double> min_sqnr() const {
    return options_.min_sqnr == 0 ? std::nullopt : options_.min_sqnr;
  }

  absl::Status CheckBudgetCanShow() const {
    // The caller's metric runs the model itself.
    if (options_.metric_drop && !min_sqnr()) return absl::OkStatus();
    const absl::Status obstacle =
        Program(source_, Device::kCpu).schedule(subgraph_).obstacle;
    QCAST_REQUIRE(
        obstacle.ok() || LastResults(source_, subgraph_) ==
                             source_.subgraphs[subgraph_].outputs,
        "no accuracy budget can be met, since the outputs are not "
        "measured: ",
        obstacle.message(),
        ". Leave out the budget, or give Python's quantize() a metric "
        "that runs the model in LiteRT.");
    QCAST_REQUIRE(
        Reserved().size() >= kLeastBudgetSamples, "there are too few ",
        "samples to show that a budget is met: ", Reserved().size(),
        ". Give at least ", kLeastBudgetSamples, "; 100 to 500 are usual.");
    return absl::OkStatus();
  }

  bool Improves() const {
    return options_.effort != Effort::kFast && !candidate_.is_settled &&
           candidate_.options.mode != Mode::kFloat16;
  }

  absl::Status Improve(const ImproveOptions& steps) {
    if (!Improves()) return absl::OkStatus();
    const absl::Status status = qcast::Improve(split_, steps, candidate_, log_);
    // What qcast cannot run, it cannot judge. The check warns of that.
    return absl::IsUnimplemented(status) ? absl::OkStatus() : status;
  }

  std::vector<Sample> Reserved() const {
    return SamplesFor(candidate_.calibration.reservoir, subgraph_);
  }

  // Samples that nothing has been fitted to, if there are enough.
  absl::StatusOr<std::vector<Sample>> Guides(bool reads_data) const {
    std::vector<Sample> samples = Reserved();
    if (reads_data && !options_.run.data.state.any()) {
      const Subgraph& graph = candidate_.model.subgraphs[subgraph_];
      int64_t bytes = 1;
      for (const auto* ids : {&graph.inputs, &graph.outputs}) {
        for (const TensorId id : *ids) bytes += graph.tensors[id].num_bytes();
      }
      QCAST_ASSIGN_OR_RETURN(
          const Reservoir more,
          PickSamples(candidate_.model, options_.run,
                      std::clamp<size_t>(kGuideBytes / bytes,
                                         kLeastUnseenSamples, kGuideSamples)));
      samples = SamplesFor(more, subgraph_);
    }
    std::vector<Sample> unseen = samples;
    std::erase_if(unseen, [&](const Sample& sample) {
      return candidate_.learned.contains(sample.index) ||
             (Improves() &&
              std::ranges::count(split_.fit, sample.index, &Sample::index) > 0);
    });
    if (unseen.size() >= kLeastUnseenSamples) return unseen;
    return samples.empty() ? Reserved() : samples;
  }

  absl::StatusOr<double> MetricDrop(const Candidate& candidate) const {
    QCAST_ASSIGN_OR_RETURN(const Model model,
                           FinishCandidate(candidate, source_));
    QCAST_ASSIGN_OR_RETURN(const std::vector<Buffer> pieces,
                           SerializeModel(model));
    return options_.metric_drop(pieces);
  }

  Budget::Compare CompareOn(Checker::Samples samples) const {
    return [this,
            samples](const Candidate& candidate) -> absl::StatusOr<Comparison> {
      QCAST_ASSIGN_OR_RETURN(const Model model,
                             FinishCandidate(candidate, source_));
      return checker_.Compare(model, subgraph_, samples);
    };
  }

  const Model& source_;
  const QuantizeOptions& options_;
  int subgraph_;
  Candidate& candidate_;
  AccuracyLog& log_;
  Checker checker_;
  SampleSplit split_;
};

}  // namespace

absl::Status SeekAccuracy(const Model& source, const QuantizeOptions& options,
                          Candidate& candidate, Summary& summary) {
  std::vector<int> subgraphs = Checker(source, options, candidate).Subgraphs();
  std::ranges::sort(subgraphs);
  if (subgraphs.empty() && options.has_budget()) {
    return UsageError(
        "an accuracy budget needs samples. Give them with --data.");
  }
  for (const int subgraph : subgraphs) {
    QCAST_RETURN_IF_ERROR(
        Seeker(source, options, subgraph, candidate, summary.accuracy).Run());
  }
  return absl::OkStatus();
}

bool IsBlameAffordable(const Model& model) {
  // Each round runs the model some 800 times: a minute of one core, at this.
  constexpr double kMostMacs = 4e9;
  // It runs what follows each operator, so its time grows with their square.
  constexpr size_t kMostOperators = 2000;
  return std::ranges::all_of(model.subgraphs, [](const Subgraph& graph) {
    return WorkOf(graph) <= kMostMacs &&
           graph.operators.size() <= kMostOperators;
  });
}

bool MayRaise(const PlanOptions& options) {
  return !options.is_narrow() && options.recipe == nullptr;
}

absl::StatusOr<double> RaiseAboveFloor(const Model& source,
                                       const QuantizeOptions& options,
                                       Candidate& candidate,
                                       AccuracyLog::Repair& repair) {
  double shortfall_db = 0;
  double all_work = 1;
  for (const int subgraph :
       Checker(source, options, candidate).SubgraphsForFloor()) {
    const double work = WorkOf(candidate.model.subgraphs[subgraph]);
    all_work += work;
    AccuracyLog log;
    const absl::StatusOr<double> own =
        Seeker(source, options, subgraph, candidate, log).RaiseAboveFloor();
    if (absl::IsUnimplemented(own.status())) continue;
    QCAST_RETURN_IF_ERROR(own.status());
    shortfall_db = std::max(shortfall_db, *own);
    for (const AccuracyLog::Trial& trial : log.trials) {
      if (!trial.is_chosen) continue;
      repair.raised_operators += trial.raised_operators;
      repair.cost += work * trial.cost;
    }
  }
  repair.cost /= all_work;
  return shortfall_db;
}

}  // namespace qcast
