#include "pipeline/repair.h"

#include <algorithm>
#include <cmath>

#include "base/interrupt.h"
#include "evaluate/acceptance.h"
#include "improve/precision/budget.h"
#include "targets/cost.h"

namespace qcast {
namespace {

// A model that computes more in float has lost the point of its mode.
constexpr double kMostlyFloat = 0.5;
// A few samples may be this far off. They do not tell one change of class in
// ten from one in thirty, either. The rest of the reservoir is then asked too.
constexpr double kDoubtDb = 6;
constexpr int kRounds = 4;

// Whether some sample starts in the middle of a text with an empty cache. No
// real call does, and the model's answer to it swings with any small change.
bool LacksPast(const Model& source, const Split& split) {
  const std::vector<std::string> names = EntryOf(source, split.subgraph).inputs;
  const auto is_zero = [](std::string_view bytes) {
    return bytes.find_first_not_of('\0') == std::string_view::npos;
  };
  for (const Sample& sample : split.fit) {
    if (sample.is_text()) return false;
    bool is_empty = false;
    bool has_begun = false;
    for (size_t i = 0; i < names.size(); ++i) {
      const Tensor& input = sample.inputs[i];
      if (IsCache(names[i]) && input.is_float()) {
        is_empty = is_empty || is_zero(input.data.view());
      } else if (IsPosition(names[i])) {
        has_begun =
            !is_zero(input.data.view().substr(0, ByteWidth(input.type)));
      }
    }
    if (is_empty && has_begun) return true;
  }
  return false;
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
    return (summary.predicted_speed ? 1 / *summary.predicted_speed
                                    : wide_share()) +
           static_cast<double>(summary.model.size_bytes) /
               static_cast<double>(summary.source_size_bytes);
  }

  bool Beats(const Repaired& other) const {
    const FloorGap& gap = attempt.gap;
    if (gap.is_below() != other.attempt.gap.is_below()) return !gap.is_below();
    return other.shortfall_db - shortfall_db > PriceDb(cost() / other.cost());
  }

  Attempt attempt;
  double shortfall_db = 0;
};

class Repairer {
 public:
  Repairer(const FloorStep& step, const LoadedModel& source,
           std::vector<Holdout>& holdouts)
      : step_(step), source_(source), holdouts_(holdouts) {}

  absl::Status Measure(Attempt& attempt) const {
    const bool is_final = step_.output.is_final();
    QCAST_ASSIGN_OR_RETURN(
        const Model model,
        is_final ? attempt.finished.model
                 : FinishCandidate(attempt.candidate, source_.model));
    attempt.gap = {};
    attempt.doubt.clear();
    attempt.check.reset();
    for (Holdout& holdout : holdouts_) {
      if (!CanShowPoor(holdout, attempt)) continue;
      absl::StatusOr<Comparison> few = holdout.TestOnFew(
          model, attempt.candidate.used, FewSamples(step_.is_fast));
      if (few.ok() && is_final && &holdout == holdouts_.data())
        attempt.check = *few;
      // Samples that were used flatter a model, but can show it poor.
      if (absl::IsUnimplemented(few.status())) few = holdout.Validate(model);
      if (absl::IsUnimplemented(few.status())) continue;
      QCAST_RETURN_IF_ERROR(few.status());
      // int16 is too slow to spend on bad luck.
      const bool is_integer = attempt.candidate.options.integer_only();
      FloorGap bound;
      // A few texts are a thousand tokens.
      if (!holdout.split().has_texts() &&
          (FindFloorGap(*few).db > -kDoubtDb ||
           (few->is_classifier && !few->changes.empty()))) {
        QCAST_ASSIGN_OR_RETURN(const Comparison more, holdout.Validate(model));
        attempt.gap = Worse(attempt.gap, FindFloorGap(more));
        bound = FindFloorGap(more, -1);
      }
      few->is_classifier = false;  // Those have judged the classes.
      attempt.gap = Worse(attempt.gap, FindFloorGap(*few, is_integer ? 2 : 0));
      bound = Worse(bound, FindFloorGap(*few, -1));
      if (!is_integer && bound.is_below()) attempt.doubt = bound.fact;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Repaired> Repair(Attempt attempt,
                                  AccuracyLog::Repair repair) const {
    const auto finish = [&]() -> absl::Status {
      attempt.summary.accuracy.repair = repair;
      QCAST_ASSIGN_OR_RETURN(
          attempt.finished,
          Finish(source_, step_.output, attempt.candidate, attempt.summary));
      return Measure(attempt);
    };
    if (repair.fallback) {
      QCAST_RETURN_IF_ERROR(finish());
      if (!attempt.needs_repair()) return Repaired{std::move(attempt)};
    }
    // The samples that test can show a repair short that others showed enough.
    double shortfall_db = 0;
    double margin_db = 0;
    for (int round = 0; round < kRounds; ++round) {
      QCAST_ASSIGN_OR_RETURN(shortfall_db, Raise(margin_db, attempt, repair));
      QCAST_RETURN_IF_ERROR(finish());
      if (shortfall_db > 0 || !attempt.gap.is_below()) break;
      margin_db = std::min(margin_db + attempt.gap.db + round, kAboveFloorDb);
    }
    return Repaired{std::move(attempt), shortfall_db};
  }

 private:
  // Returns the shortfall of the worst entry point.
  absl::StatusOr<double> Raise(double margin_db, Attempt& attempt,
                               AccuracyLog::Repair& repair) const {
    double cost = 0;
    double shortfall_db = 0;
    double all_work = 1;
    for (Holdout& holdout : holdouts_) {
      if (!CanShowPoor(holdout, attempt)) continue;
      const double work =
          WorkOf(attempt.candidate.model.subgraphs[holdout.split().subgraph]);
      all_work += work;
      AccuracyLog log;
      const absl::StatusOr<double> own = RaiseAboveFloor(
          source_.model, holdout, margin_db, attempt.candidate, log);
      if (absl::IsUnimplemented(own.status())) continue;
      QCAST_RETURN_IF_ERROR(own.status());
      shortfall_db = std::max(shortfall_db, *own);
      for (const AccuracyLog::Trial& trial : log.trials) {
        if (!trial.is_chosen) continue;
        repair.raised_operators += trial.raised_operators;
        cost += work * trial.cost;
      }
    }
    repair.cost = std::min(repair.cost + cost / all_work, 1.0);
    return shortfall_db;
  }

  // In static mode, samples without a past have set the ranges, too.
  bool CanShowPoor(const Holdout& holdout, const Attempt& attempt) const {
    return attempt.candidate.options.mode == Mode::kStatic ||
           !LacksPast(source_.model, holdout.split());
  }

  const FloorStep& step_;
  const LoadedModel& source_;
  std::vector<Holdout>& holdouts_;
};

}  // namespace

absl::StatusOr<Attempt> HoldFloor(const FloorStep& step,
                                  const LoadedModel& source,
                                  std::vector<Holdout>& holdouts,
                                  Attempt attempt) {
  const Repairer repairer(step, source, holdouts);
  QCAST_RETURN_IF_ERROR(repairer.Measure(attempt));
  if (!attempt.needs_repair() || !step.repairs ||
      !MayRaise(attempt.candidate.options))
    return attempt;
  // They take less time than blame does, and make no model slower.
  attempt.needs_steps = step.is_fast;
  if (attempt.needs_steps) return attempt;
  std::vector<Mode> modes = step.fallbacks;
  const Mode own_mode = attempt.candidate.options.mode;
  // Without blame, raising would leave more in float than dynamic mode does.
  const bool waits =
      !IsBlameAffordable(attempt.candidate.model) && !modes.empty();
  modes.insert(modes.begin() + (waits ? 1 : 0), own_mode);
  std::optional<Repaired> best;
  for (const Mode mode : modes) {
    AccuracyLog::Repair repair = attempt.summary.accuracy.repair.value_or(
        AccuracyLog::Repair{.cause = attempt.cause()});
    if (mode != own_mode) repair.fallback = mode;
    const absl::StatusOr<Attempt> start =
        repair.fallback ? step.restart(mode) : attempt;
    absl::StatusOr<Repaired> own =
        start.ok() ? repairer.Repair(*start, repair) : start.status();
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
