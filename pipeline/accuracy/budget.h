// Raises the precision of the layers most to blame until a model meets an
// accuracy budget.

#ifndef QCAST_PIPELINE_ACCURACY_BUDGET_H_
#define QCAST_PIPELINE_ACCURACY_BUDGET_H_

#include <functional>
#include <optional>
#include <vector>

#include "improve/accuracy_log.h"
#include "improve/tails.h"
#include "pipeline/accuracy/judge.h"

namespace qcast {

// Shortfalls that differ by less are not worth any precision.
constexpr double kSameShortfallDb = 1;

struct Budget {
  using Compare = std::function<absl::StatusOr<Comparison>(const Candidate&)>;

  std::optional<double> min_sqnr_db;
  std::optional<double> max_drop_points;
  // If set, the search also gets this far above the floor, or as near as it
  // can. That alone never fails.
  std::optional<double> above_floor_db;
  // Otherwise all is raised at once, and then taken back in batches.
  bool uses_blame = true;
  // Each compares the model that a candidate would write with the user's: on
  // all samples, and on those that the summary's figures are for.
  Compare compare;
  Compare compare_unseen;
  // If set, what that model loses in place of points of top-1.
  std::function<absl::StatusOr<double>(const Candidate&)> drop;
};

// The judge's probes are the outputs of `subgraph`, and its samples guide the
// search. Fails, with the best figure reached, if no model meets the budget.
// Returns by how many dB the result misses the margins.
absl::StatusOr<double> MeetBudget(const Budget& budget, const Judge& judge,
                                  const Tails& tails, int subgraph,
                                  Candidate& candidate, AccuracyLog& log);

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_BUDGET_H_
