// The precision search for a bound on the loss: a budget, or the floor.

#ifndef QCAST_IMPROVE_PRECISION_BUDGET_H_
#define QCAST_IMPROVE_PRECISION_BUDGET_H_

#include <functional>
#include <optional>

#include "improve/accuracy_log.h"
#include "improve/candidate.h"
#include "improve/holdout.h"

namespace qcast {

// Why a search has raised an operator.
constexpr const char* kBudgetReason = "the accuracy budget needs it";
constexpr const char* kFloorReason = "with less the model would be poor";
constexpr const char* kCheapReason = "it gains much there, for little time";

struct Budget {
  std::optional<double> min_sqnr_db;
  // In points of the holdout's metric, unless `drop` is set.
  std::optional<double> max_drop;
  // What a model loses by a metric of the caller's.
  std::function<absl::StatusOr<double>(const Model&)> drop;
  // If set, the search also gets this far above the floor, or as near as it
  // can.
  std::optional<double> above_floor_db;
  double optional_db = 0;  // The part of that which has to be worth its time.
};

// Raises the layers most to blame until the budget holds for other samples
// with 97.5% confidence, or as surely as it can. The verdict is then that of
// the samples that test. Fails, with the best figure, if that
// is a miss.
// `tails` is the calibration from before the accuracy steps.
absl::Status MeetBudget(const Budget& budget, const Model& source,
                        const Calibration& tails, Holdout& holdout,
                        Candidate& candidate, AccuracyLog& log);

// The same search, kept short, for the floor and that margin. It goes on to
// half the floor's error as far as that is worth its time. Returns by how many
// dB the floor is still in doubt.
absl::StatusOr<double> RaiseAboveFloor(const Model& source, Holdout& holdout,
                                       double least_margin_db,
                                       Candidate& candidate, AccuracyLog& log);

// Whether the options leave a layer's precision open: narrow weights and a
// recipe's rules are asked for by name.
bool MayRaise(const PlanOptions& options);

// Whether the model is small enough to look for blame unasked.
bool IsBlameAffordable(const Model& model);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_BUDGET_H_
