#include "pipeline/repair.h"

#include <cmath>

#include "base/interrupt.h"
#include "pipeline/accuracy/budget.h"
#include "pipeline/accuracy/checker.h"
#include "pipeline/accuracy/seek.h"
#include "pipeline/mode.h"

namespace qcast {
namespace {

// A model that computes more in float has lost the point of its mode.
constexpr double kMostlyFloat = 0.5;
// A few samples may be this far off. They do not tell one change of class in
// ten from one in thirty, either. The whole reservoir is then asked too.
constexpr double kDoubtDb = 6;

absl::Status Measure(const Model& source, const QuantizeOptions& options,
                     Attempt& attempt) {
  using enum Checker::Samples;
  // The other forms stand for the integer model, which decides for them.
  const bool is_final =
      options.emit == Emit::kTflite || options.emit == Emit::kC;
  QCAST_ASSIGN_OR_RETURN(const Model model,
                         is_final ? attempt.finished.model
                                  : FinishCandidate(attempt.candidate, source));
  const Checker checker(source, options, attempt.candidate);
  attempt.gap = {};
  attempt.check.reset();
  for (const int subgraph : checker.SubgraphsForFloor()) {
    absl::StatusOr<Comparison> few =
        checker.Compare(model, subgraph, kFewUnseen);
    if (few.ok() && is_final && subgraph == checker.Subgraphs()[0])
      attempt.check = *few;
    // Samples that were learned from flatter a model, but can show it poor.
    if (absl::IsUnimplemented(few.status())) {
      few = checker.Compare(model, subgraph, kReservoir);
    }
    if (absl::IsUnimplemented(few.status())) continue;
    QCAST_RETURN_IF_ERROR(few.status());
    const bool is_in_doubt = FindFloorGap(*few).db > -kDoubtDb ||
                             (few->is_classifier && !few->changes.empty());
    if (is_in_doubt) {
      QCAST_ASSIGN_OR_RETURN(const Comparison more,
                             checker.Compare(model, subgraph, kReservoir));
      attempt.gap = Worse(attempt.gap, FindFloorGap(more));
    }
    // Their classes are among those. int16 is too slow to spend on bad luck.
    few->is_classifier = false;
    const double errors = attempt.candidate.options.integer_only() ? 2 : 0;
    attempt.gap = Worse(attempt.gap, FindFloorGap(*few, errors));
  }
  return absl::OkStatus();
}

struct Repaired {
  // The share of the work that is float, or int16 in place of int8.
  double wide_share() const {
    return attempt.candidate.options.mode > Mode::kDynamic
               ? 1
               : attempt.summary.accuracy.repair->cost;
  }
  double cost() const {
    const Summary& summary = attempt.finished.result.summary;
    return wide_share() + static_cast<double>(summary.model.size_bytes) /
                              static_cast<double>(summary.source_size_bytes);
  }
  bool Beats(const Repaired& other) const {
    const FloorGap& gap = attempt.gap;
    if (gap.is_below() != other.attempt.gap.is_below()) return !gap.is_below();
    return std::abs(shortfall_db - other.shortfall_db) > kSameShortfallDb
               ? shortfall_db < other.shortfall_db
               : cost() < other.cost();
  }

  Attempt attempt;
  double shortfall_db = 0;
};

absl::StatusOr<Repaired> Repair(const LoadedModel& source,
                                const QuantizeOptions& options, Attempt attempt,
                                AccuracyLog::Repair repair) {
  const auto finish = [&]() -> absl::Status {
    attempt.summary.accuracy.repair = repair;
    QCAST_ASSIGN_OR_RETURN(
        attempt.finished,
        Finish(source, options, attempt.candidate, attempt.summary));
    return Measure(source.model, options, attempt);
  };
  if (repair.fallback) {
    QCAST_RETURN_IF_ERROR(finish());
    if (!attempt.gap.is_below()) return Repaired{std::move(attempt)};
  }
  QCAST_ASSIGN_OR_RETURN(
      const double shortfall_db,
      RaiseAboveFloor(source.model, options, attempt.candidate, repair));
  QCAST_RETURN_IF_ERROR(finish());
  return Repaired{std::move(attempt), shortfall_db};
}

}  // namespace

absl::StatusOr<Attempt> HoldFloor(const LoadedModel& source,
                                  const QuantizeOptions& options,
                                  Attempt attempt, const Restart& restart) {
  QCAST_RETURN_IF_ERROR(Measure(source.model, options, attempt));
  // The search for a budget has had the floor in view.
  if (!attempt.gap.is_below() || options.has_budget() ||
      !MayRaise(attempt.candidate.options)) {
    return attempt;
  }
  // They take less time than blame does, and make no model slower.
  attempt.needs_steps = options.effort == Effort::kFast;
  if (attempt.needs_steps) return attempt;
  std::vector<Mode> modes = FallbackModes(options, attempt.candidate.options);
  const Mode own_mode = attempt.candidate.options.mode;
  // Without blame, raising would leave more in float than dynamic mode does.
  const bool waits =
      !IsBlameAffordable(attempt.candidate.model) && !modes.empty();
  modes.insert(modes.begin() + (waits ? 1 : 0), own_mode);
  std::optional<Repaired> best;
  for (const Mode mode : modes) {
    AccuracyLog::Repair repair = attempt.summary.accuracy.repair.value_or(
        AccuracyLog::Repair{.cause = attempt.gap.fact});
    if (mode != own_mode) repair.fallback = mode;
    const absl::StatusOr<Attempt> start =
        repair.fallback ? restart(mode) : attempt;
    absl::StatusOr<Repaired> own =
        start.ok() ? Repair(source, options, *start, repair) : start.status();
    if (EndsJob(own.status())) return own.status();
    // It may be too large, or have an operator that the target lacks.
    if (!own.ok()) continue;
    if (!best || own->Beats(*best)) best = *std::move(own);
    if (best->shortfall_db == 0 && best->wide_share() <= kMostlyFloat) break;
  }
  if (!best || best->attempt.summary.accuracy.repair->Deeds().empty())
    return attempt;
  return std::move(best->attempt);
}

}  // namespace qcast
