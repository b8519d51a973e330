// Precision that no goal asks for: where float is faster, or costs little.

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/interrupt.h"
#include "base/status.h"
#include "evaluate/acceptance.h"
#include "evaluate/floor.h"
#include "improve/algorithm.h"
#include "improve/precision/budget.h"
#include "improve/precision/cost_model.h"
#include "improve/precision/frontier.h"
#include "improve/precision/upgrades.h"
#include "improve/probes.h"
#include "targets/timing.h"

namespace qcast {
namespace {

// A predicted speed may be 30% too high.
constexpr double kTimeMargin = 1 / 0.7;

// Half the changes of class that the floor allows.
constexpr double kGoodAgreement = 0.95;

absl::StatusOr<double> TimeOf(const Candidate& candidate, int subgraph) {
  QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(candidate));
  QCAST_ASSIGN_OR_RETURN(const Model model, CarryOut(std::move(planned)));
  return ModelTime(model, subgraph, candidate.options.target);
}

struct Trial {
  Comparison figures;
  double time;
};

// By default, at least half of the time that quantizing saves stays saved.
double MostTime(const ImproveContext& context, int subgraph, double time) {
  const auto in_float = context.float_times.find(subgraph);
  if (context.effort == Effort::kMax || in_float == context.float_times.end() ||
      in_float->second - time < kLeastSaving)
    return Range::kInfinity;
  return (time + in_float->second) / 2;
}

// With the first of the options, as many as fit the time. Nothing if none does.
absl::StatusOr<std::optional<Candidate>> RaiseWithin(
    double most_time, const Candidate& candidate, int subgraph,
    std::vector<PrecisionOption> options) {
  for (; !options.empty(); options.resize(options.size() * 3 / 4)) {
    QCAST_ASSIGN_OR_RETURN(
        Candidate raised,
        Raised(candidate, subgraph, Allocation{options}.overrides()));
    if (std::isinf(most_time)) return raised;
    QCAST_ASSIGN_OR_RETURN(const double time, TimeOf(raised, subgraph));
    if (time <= most_time) return raised;
  }
  return std::nullopt;
}

absl::Status RaiseOne(const ImproveContext& context, const Split& split,
                      Candidate& candidate, AccuracyLog& log) {
  const Probes probes(candidate, split.subgraph, Probes::Kind::kOutputs);
  if (split.choose.empty() || probes.ids().empty()) return absl::OkStatus();
  Evaluator evaluator = probes.MakeEvaluator(candidate.model, context.run);
  evaluator.KeepReferenceResults();
  const auto measure =
      [&](const Candidate& one,
          const std::vector<Sample>& samples) -> absl::StatusOr<Trial> {
    QCAST_ASSIGN_OR_RETURN(Model model, probes.Build(one));
    const double time = ModelTime(model, split.subgraph, one.options.target);
    QCAST_ASSIGN_OR_RETURN(Comparison figures,
                           evaluator.OnSamples(std::move(model), samples));
    return Trial{std::move(figures), time + kLeastSaving};
  };
  QCAST_ASSIGN_OR_RETURN(const auto first, measure(candidate, split.choose));
  const double most_time =
      MostTime(context, split.subgraph, first.time - kLeastSaving);
  Trial best = first;
  std::optional<double> gain_db;
  bool is_kept = false;
  // One round takes at most nine tenths of the noise.
  for (int round = 0; round < 2; ++round) {
    if (context.effort != Effort::kMax &&
        FindFloorGap(best.figures).db < -kAboveFloorDb)
      break;
    // The same noise costs more where it changes many classes.
    double price = 1;
    if (first.figures.is_classifier) {
      QCAST_ASSIGN_OR_RETURN(const auto more, measure(candidate, split.fit));
      if (more.figures.top1_agreement < kGoodAgreement) price = 0.5;
    }
    QCAST_ASSIGN_OR_RETURN(const auto layers,
                           probes.FindBlame(candidate, split.fit, context.run));
    QCAST_ASSIGN_OR_RETURN(
        std::vector<PrecisionOption> options,
        FindFrontier(candidate, split.subgraph, layers, kCheapReason));
    options.resize(CountWorthwhile(options, price));
    QCAST_ASSIGN_OR_RETURN(
        std::optional<Candidate> raised,
        RaiseWithin(most_time, candidate, split.subgraph, std::move(options)));
    if (!raised) break;
    QCAST_ASSIGN_OR_RETURN(auto after, measure(*raised, split.choose));
    const bool is_better = IsBetter(after.figures, best.figures,
                                    std::max(after.time / best.time, 1.0));
    if (is_better || !is_kept)
      gain_db = GainDb(after.figures, first.figures).value;
    if (!is_better) break;
    is_kept = true;
    candidate = *std::move(raised);
    best = std::move(after);
    if (price == 1 && *gain_db < kAboveFloorDb) break;
  }
  if (!gain_db) return absl::OkStatus();
  log.steps.push_back({candidate.options.integer_only()
                           ? "int16 where it is cheap"
                           : "float where it is cheap",
                       *gain_db, is_kept});
  candidate.NoteUsed(split.fit);
  candidate.NoteUsed(split.choose);
  return absl::OkStatus();
}

}  // namespace

absl::Status AvoidSlowdown(const ImproveContext& context, Candidate& candidate,
                           AccuracyLog& /*log*/) {
  const PlanOptions& options = candidate.options;
  if (options.mode > Mode::kDynamic || context.keeps_mode ||
      options.integer_only() || options.activations.bits() > 8 ||
      options.target.times.empty() || !MayRaise(options) ||
      !context.may_evaluate)
    return absl::OkStatus();
  for (const auto& [subgraph, in_float] : context.float_times) {
    if (in_float < kLeastSaving) continue;
    QCAST_ASSIGN_OR_RETURN(const Overrides overrides,
                           FindFastest(candidate, subgraph, kTimeMargin,
                                       "it is no faster in integers"));
    if (overrides.empty()) continue;
    QCAST_ASSIGN_OR_RETURN(const double time, TimeOf(candidate, subgraph));
    if (kTimeMargin * time < in_float) continue;
    QCAST_ASSIGN_OR_RETURN(Candidate raised,
                           Raised(candidate, subgraph, overrides));
    QCAST_ASSIGN_OR_RETURN(const double faster, TimeOf(raised, subgraph));
    if (kTimeMargin * time - faster > kLeastSaving)
      candidate = std::move(raised);
  }
  return absl::OkStatus();
}

// For a model near the floor, and for any at --effort max. An all-integer one
// gets no int16 by default, unless it is poor.
absl::Status RaiseWhereCheap(const ImproveContext& context,
                             Candidate& candidate, AccuracyLog& log) {
  const PlanOptions& options = candidate.options;
  const bool is_wanted = context.effort == Effort::kMax ||
                         (context.has_floor && !options.integer_only());
  if (!is_wanted || context.budget_db || options.mode != Mode::kStatic ||
      options.activations.bits() > 8 || !MayRaise(options) ||
      context.run.data.state.any() || !IsBlameAffordable(candidate.model))
    return absl::OkStatus();
  for (const Split& split : context.splits) {
    const absl::Status status = RaiseOne(context, split, candidate, log);
    if (EndsJob(status)) return status;
  }
  return absl::OkStatus();
}

}  // namespace qcast
