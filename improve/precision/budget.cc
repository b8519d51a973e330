#include "improve/precision/budget.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "base/interrupt.h"
#include "evaluate/acceptance.h"
#include "evaluate/floor.h"
#include "improve/precision/cost_model.h"
#include "improve/precision/frontier.h"
#include "improve/precision/headroom.h"
#include "improve/precision/search.h"
#include "improve/precision/upgrades.h"
#include "improve/probes.h"
#include "targets/cost.h"

namespace qcast {
namespace {

// From here on Student's quantile is within 5% of the normal one.
constexpr size_t kSamplesToTrust = 30;
// Of the data beyond the reservoir.
constexpr double kLeastExtraSamples = 128;
// So many samples' worth of the metric are to fit into --max-drop.
constexpr double kSamplesInDrop = 10;

// How long a search may take. After so many rounds of blame, all that is left
// is raised at once.
struct SearchLimits {
  int rounds;
  int removals;
};

// What a model loses by the user's metric.
struct Drop {
  double points = 0;
  double most = 0;  // On other samples.
  bool is_near_chance = false;
};

std::optional<Drop> DropOf(const Comparison& comparison) {
  if (const auto& accuracy = comparison.accuracy) {
    return Drop{100 * accuracy->top1_drop.value, 100 * MostTop1Drop(comparison),
                accuracy->is_near_chance()};
  }
  if (const auto& task = comparison.task) {
    return Drop{100 * task->drop.value, 100 * task->most_drop,
                task->is_near_chance};
  }
  return std::nullopt;
}

class BudgetSearch {
 public:
  BudgetSearch(const Budget& budget, const Model& source, Holdout& holdout,
               const Candidate& candidate, AccuracyLog& log)
      : budget_(budget),
        source_(source),
        holdout_(holdout),
        subgraph_(holdout.split().subgraph),
        base_(candidate),
        trial_(candidate),
        probes_(candidate, subgraph_, Probes::Kind::kOutputs),
        blamed_(holdout.split().choose),
        log_(log) {
    std::ranges::copy(holdout.split().fit, std::back_inserter(blamed_));
    for (const Sample& sample : holdout.split().fit) {
      if (base_.used.contains(sample.index)) fitted_.insert(sample.index);
    }
    if (budget.min_sqnr_db) HoldOutExtremes();
  }

  bool has_probes() const { return !probes_.ids().empty(); }

  absl::StatusOr<Measurement> MeasurePlain() { return Validate(trial_); }

  // Wider ranges lose less to clipping, and more to rounding. A model that
  // misses the budget gets them, unless it is better without. Where an output
  // is heavy-tailed, these samples cannot show that.
  absl::Status ChooseHeadroom(const Calibration& tails) {
    Candidate roomy = trial_;
    roomy.ranges[subgraph_] = WithHeadroom(trial_, subgraph_, tails);
    if (std::ranges::equal(roomy.ranges[subgraph_], trial_.ranges[subgraph_],
                           {}, &TensorRange::chosen, &TensorRange::chosen))
      return absl::OkStatus();
    QCAST_ASSIGN_OR_RETURN(const Measurement without, MeasurePlain());
    if (without.shortfall_db == 0) return absl::OkStatus();
    const absl::StatusOr<Measurement> with = Validate(roomy);
    if (!with.ok())
      return EndsJob(with.status()) ? with.status() : absl::OkStatus();
    const auto is_heavy_tailed = [&](TensorId id) {
      return roomy.ranges[subgraph_][id].chosen.width() >
             2 * trial_.ranges[subgraph_][id].observed.width();
    };
    if (std::ranges::any_of(probes_.ids(), is_heavy_tailed) ||
        !IsBetter(without.comparison, with->comparison)) {
      trial_ = std::move(roomy);
      base_.ranges[subgraph_] = WithHeadroom(base_, subgraph_, tails);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Allocation> Search(const SearchLimits& limits) {
    const auto measure =
        [this](const Overrides& overrides) -> absl::StatusOr<Measurement> {
      QCAST_ASSIGN_OR_RETURN(const Candidate candidate,
                             Raised(trial_, subgraph_, overrides));
      QCAST_ASSIGN_OR_RETURN(Measurement found, Validate(candidate));
      Log(overrides, found);
      return found;
    };
    return SearchPrecision({.options = Options(limits),
                            .measure = measure,
                            .removals = limits.removals});
  }

  // Tests the model as it would be written. After a miss it only adds options
  // and takes the first model that passes, so the test samples pick among no
  // rivals.
  absl::StatusOr<Allocation> Confirm(Allocation found,
                                     const SearchLimits& limits) {
    bool is_first = true;
    const auto measure =
        [&](const Overrides& overrides) -> absl::StatusOr<Measurement> {
      QCAST_ASSIGN_OR_RETURN(const Candidate candidate,
                             Raised(base_, subgraph_, overrides));
      QCAST_ASSIGN_OR_RETURN(const Model model,
                             FinishCandidate(candidate, source_));
      QCAST_ASSIGN_OR_RETURN(Measurement verdict,
                             Assess(model, holdout_.TestOnAll(model, used_)));
      // The user will try it on the rest of the data, too.
      if (!found.measurement.is_met && !budget_.drop) {
        QCAST_ASSIGN_OR_RETURN(Measurement rest, Validate(candidate));
        if (std::pair(rest.is_met, rest.comparison.worst_sqnr_db()) <
            std::pair(verdict.is_met, verdict.comparison.worst_sqnr_db()))
          verdict = std::move(rest);
      }
      if (!std::exchange(is_first, false)) {
        Log(overrides, verdict);
      } else if (verdict.is_met) {
        verdict.shortfall_db = 0;
      }
      return verdict;
    };
    return SearchPrecision({.options = Options(limits), .measure = measure},
                           found.options);
  }

  absl::StatusOr<Candidate> Finish(const Allocation& chosen) {
    const Overrides overrides = chosen.overrides();
    log_.trials[std::ranges::find(trials_, overrides,
                                  &std::pair<Overrides, size_t>::first)
                    ->second]
        .is_chosen = true;
    QCAST_ASSIGN_OR_RETURN(Candidate candidate,
                           Raised(base_, subgraph_, overrides));
    candidate.used = used_;
    return candidate;
  }

  absl::Status Unmet(const Comparison& best) const {
    const std::string missed =
        best.worst_sqnr_db() < budget_.min_sqnr_db
            ? absl::StrFormat(
                  "--min-sqnr %g cannot be met: the best model reaches %.1f dB",
                  *budget_.min_sqnr_db, best.worst_sqnr_db())
            : absl::StrFormat(
                  "--max-drop %g cannot be met: the best model loses %.2f "
                  "points",
                  budget_.max_drop.value_or(0),
                  budget_.drop || !DropOf(best) ? least_drop_
                                                : DropOf(best)->points);
    return Invalid(missed, ". Loosen the budget",
                   base_.options.strict ? ", leave out --strict" : "",
                   base_.options.io ? ", use a wider --io" : "",
                   ", or give more samples.");
  }

 private:
  bool is_asked_for() const { return budget_.min_sqnr_db || budget_.max_drop; }

  int64_t extra_samples() const {
    if (!is_asked_for()) return 0;
    const double points = budget_.drop ? 100 : budget_.max_drop.value_or(100);
    return static_cast<int64_t>(
        std::clamp(kSamplesInDrop * 100 / points, kLeastExtraSamples, 1e9));
  }

  // Other data will pass the ends of the ranges as far as the most extreme
  // samples pass those of the rest. So the search runs them through ranges that
  // they have not set, which shows what clipping will cost.
  void HoldOutExtremes() {
    std::set<int64_t>& ignored = trial_.range_options.ignored_samples;
    for (const Sample& sample : holdout_.split().test)
      ignored.insert(sample.index);
    const std::set<int64_t> unseen = ignored;
    const std::vector<TensorKey> keys = TensorKeys(base_.model, subgraph_);
    for (const auto* ids :
         {&std::as_const(base_).model.subgraphs[subgraph_].inputs,
          &probes_.ids()}) {
      for (const TensorId id : *ids) {
        const auto seen = base_.calibration.tensors.find(keys[id]);
        if (seen == base_.calibration.tensors.end()) continue;
        for (const Peaks* end : {&seen->second.highest, &seen->second.lowest}) {
          const auto peak =
              std::ranges::find_if(end->peaks(), [&](const Peaks::Peak& peak) {
                return !unseen.contains(peak.sample);
              });
          if (peak == end->peaks().end()) continue;
          ignored.insert(peak->sample);
          fitted_.insert(peak->sample);
        }
      }
    }
    std::ranges::stable_partition(blamed_, [&](const Sample& sample) {
      return ignored.contains(sample.index);
    });
    trial_.ChooseRanges(subgraph_);
  }

  // The samples that weights were fitted to show too little error, so the bound
  // has to hold without them too, if enough others are left.
  double LeastSqnr(const Comparison& comparison,
                   const Comparison::Output& whole) const {
    Comparison::Output others;
    for (size_t i = 0; i < whole.by_sample.size(); ++i) {
      if (fitted_.contains(comparison.indices[i])) continue;
      others.by_sample.push_back(whole.by_sample[i]);
      others.error.Merge({whole.by_sample[i].signal, whole.by_sample[i].noise});
      others.values += whole.values / comparison.samples;
    }
    return std::min(
        LeastSqnrDb(whole),
        LeastSqnrDb(others.by_sample.size() < kSamplesToTrust ? whole
                                                              : others));
  }

  absl::StatusOr<Measurement> Validate(const Candidate& candidate) {
    QCAST_ASSIGN_OR_RETURN(const Model model,
                           FinishCandidate(candidate, source_));
    QCAST_ASSIGN_OR_RETURN(
        Measurement found,
        Assess(model, holdout_.Validate(model, extra_samples())));
    used_.insert(found.comparison.indices.begin(),
                 found.comparison.indices.end());
    return found;
  }

  void Log(const Overrides& overrides, const Measurement& measurement) {
    const Overrides all = Completed(overrides, base_, subgraph_);
    trials_.emplace_back(overrides, log_.trials.size());
    log_.trials.push_back(
        {.cost = RaisedShare(base_.model, subgraph_, all),
         .sqnr_db = measurement.comparison.worst_sqnr_db(),
         .raised_operators = static_cast<int>(std::ranges::count(
             all, subgraph_,
             [](const auto& entry) { return entry.first.first; }))});
  }

  // Holds a model's figures against the budget.
  absl::StatusOr<Measurement> Assess(const Model& model,
                                     absl::StatusOr<Comparison> found) {
    // The caller's metric runs the model itself.
    if (absl::IsUnimplemented(found.status()) && budget_.drop &&
        !budget_.min_sqnr_db)
      found = Comparison();
    QCAST_RETURN_IF_ERROR(found.status());
    Measurement result = {*std::move(found), 0};
    auto& [comparison, shortfall_db, is_met] = result;
    if (budget_.above_floor_db)
      shortfall_db = std::max(
          FindFloorGap(comparison, -1).db + *budget_.above_floor_db, 0.0);
    if (!is_asked_for()) is_met = !FindFloorGap(comparison).is_below();
    if (budget_.min_sqnr_db) {
      is_met = comparison.worst_sqnr_db() >= *budget_.min_sqnr_db;
      for (const Comparison::Output& output : comparison.outputs)
        shortfall_db = std::max(
            shortfall_db, *budget_.min_sqnr_db - LeastSqnr(comparison, output));
    }
    if (!budget_.max_drop || !is_met ||
        (!budget_.drop && !holdout_.has_metric()))
      return result;
    double drop = 0;
    double most = 0;
    if (budget_.drop) {
      QCAST_ASSIGN_OR_RETURN(most = drop, budget_.drop(model));
    } else {
      const std::optional<Drop> measured = DropOf(comparison);
      QCAST_REQUIRE(
          measured,
          "--max-drop has nothing to bound: the samples hold nothing "
          "to score. Check the data, --metric, and --mean and --std.");
      QCAST_REQUIRE(!measured->is_near_chance || !trials_.empty(),
                    "--max-drop would hold for any model: the float one is "
                    "right hardly more often than by chance. Check the labels' "
                    "order and numbers, and --mean and --std.");
      drop = measured->points;
      most = measured->most;
    }
    least_drop_ = std::min(least_drop_, drop);
    const double allowed = *budget_.max_drop + 1e-9;
    is_met = drop <= allowed;
    // Near ties flip about in proportion to the size of the error.
    if (!(most <= allowed))
      shortfall_db =
          std::max(shortfall_db,
                   std::isfinite(most) ? 20 * std::log10(most / allowed) : 300);
    return result;
  }

  decltype(SearchProblem::options) Options(const SearchLimits& limits) const {
    return [this, limits](
               const Overrides& taken, double shortfall_db,
               int round) -> absl::StatusOr<std::vector<PrecisionOption>> {
      Candidate candidate = trial_;
      candidate.shift_samples.clear();  // Blame does without the shifts.
      QCAST_ASSIGN_OR_RETURN(candidate, Raised(candidate, subgraph_, taken));
      const char* reason = is_asked_for() ? kBudgetReason : kFloorReason;
      std::vector<PrecisionOption> options;
      if (round < limits.rounds) {
        const auto blame =
            probes_.FindBlame(candidate, blamed_, holdout_.run());
        if (EndsJob(blame.status())) return blame.status();
        if (blame.ok()) {
          QCAST_ASSIGN_OR_RETURN(
              options, FindFrontier(candidate, subgraph_, *blame, reason));
        }
      }
      if (!is_asked_for()) {
        // A margin that nobody asked for has to be worth its time.
        const double needed_db = shortfall_db - budget_.optional_db;
        size_t count = 0;
        for (double noise = 1;
             count < options.size() && noise > std::pow(10, -needed_db / 10);)
          noise -= options[count++].gain;
        options.resize(std::max(count, CountWorthwhile(options)));
        if (needed_db <= 0) return options;
      }
      if (std::ranges::any_of(
              options, [](const auto& option) { return option.gain > 0; }))
        return options;
      QCAST_ASSIGN_OR_RETURN(const Planned planned, PlanCandidate(candidate));
      const SubgraphPlan& plan = planned.plan.subgraphs[subgraph_];
      PrecisionOption all;
      for (Overrides& one : Upgrades(candidate, subgraph_, plan, reason).All())
        all.overrides.merge(one);
      all.cost = CostModel(candidate, subgraph_, plan).Cost(all.overrides);
      return all.overrides.empty() ? std::vector<PrecisionOption>()
                                   : std::vector{all};
    };
  }

  const Budget& budget_;
  const Model& source_;
  Holdout& holdout_;
  int subgraph_;
  Candidate base_;
  Candidate trial_;  // The same, with the ranges that the search sees.
  Probes probes_;
  std::vector<Sample> blamed_;
  AccuracyLog& log_;
  // With the extreme ones, which would count too much among the few others.
  std::set<int64_t> fitted_;
  std::set<int64_t> used_ = base_.used;
  std::vector<std::pair<Overrides, size_t>> trials_;  // With places in the log.
  double least_drop_ = Range::kInfinity;
};

}  // namespace

absl::Status MeetBudget(const Budget& budget, const Model& source,
                        const Calibration& tails, Holdout& holdout,
                        Candidate& candidate, AccuracyLog& log) {
  constexpr SearchLimits kLimits = {.rounds = 8, .removals = 1};
  BudgetSearch search(budget, source, holdout, candidate, log);
  QCAST_REQUIRE(search.has_probes(),
                "an accuracy budget needs a float output that qcast can "
                "compute. Leave out the budget.");
  if (budget.min_sqnr_db) QCAST_RETURN_IF_ERROR(search.ChooseHeadroom(tails));
  QCAST_ASSIGN_OR_RETURN(Allocation found, search.Search(kLimits));
  QCAST_ASSIGN_OR_RETURN(found, search.Confirm(std::move(found), kLimits));
  if (!found.measurement.is_met)
    return search.Unmet(found.measurement.comparison);
  QCAST_ASSIGN_OR_RETURN(candidate, search.Finish(found));
  return absl::OkStatus();
}

absl::StatusOr<double> RaiseAboveFloor(const Model& source, Holdout& holdout,
                                       double least_margin_db,
                                       Candidate& candidate, AccuracyLog& log) {
  const Budget budget = {.above_floor_db = kAboveFloorDb,
                         .optional_db = kAboveFloorDb - least_margin_db};
  BudgetSearch search(budget, source, holdout, candidate, log);
  if (!search.has_probes()) return 0;
  QCAST_ASSIGN_OR_RETURN(
      const Allocation found,
      search.Search({.rounds = IsBlameAffordable(candidate.model) ? 4 : 0,
                     .removals = 1}));
  QCAST_ASSIGN_OR_RETURN(candidate, search.Finish(found));
  return std::max(found.measurement.shortfall_db - kAboveFloorDb, 0.0);
}

bool MayRaise(const PlanOptions& options) {
  return !options.is_narrow() && options.recipe == nullptr;
}

bool IsBlameAffordable(const Model& model) {
  // A round costs about 100 runs of the model: a minute of one core, at this.
  constexpr double kMostMacs = 3e10;
  return std::ranges::all_of(model.subgraphs, [](const Subgraph& graph) {
    return WorkOf(graph) <= kMostMacs;
  });
}

}  // namespace qcast
