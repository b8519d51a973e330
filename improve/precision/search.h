// The precision search: which layers get more than their mode gives them. It
// knows no model, only options with a predicted gain and a cost.

#ifndef QCAST_IMPROVE_PRECISION_SEARCH_H_
#define QCAST_IMPROVE_PRECISION_SEARCH_H_

#include <functional>
#include <string>
#include <vector>

#include "evaluate/comparison.h"
#include "improve/accuracy_log.h"
#include "rewrite/plan.h"

namespace qcast {

// Overrides that are taken together, or not at all.
struct PrecisionOption {
  Overrides overrides;
  double gain = 0;   // The share of the loss that it is predicted to remove.
  double cost = 0;   // Without a limit: as a share of the plain model's.
  std::string name;  // If it has one, its measured gain is logged.
};

// How a model with some overrides has done.
struct Measurement {
  Comparison comparison;
  // By how much its loss must still fall to meet the goal with a margin.
  // Infinite if there is no goal but the most accuracy that is worth its cost.
  double shortfall_db = Range::kInfinity;
  bool is_met = true;  // Without the margin.
};

struct SearchProblem {
  // What can be added to those overrides, in that round. With `measure` they
  // are taken in their order. Where no gain is
  // predicted, all are taken at once.
  std::function<absl::StatusOr<std::vector<PrecisionOption>>(
      const Overrides&, double shortfall_db, int round)>
      options;
  // If it is empty, predictions alone decide, in one round.
  std::function<absl::StatusOr<Measurement>(const Overrides&)> measure;
  double max_cost = Range::kInfinity;
  // How many measurements may go to taking options back.
  int removals = 0;
};

struct Allocation {
  // The highest level, and the last block, that any option gives each operator.
  Overrides overrides() const;
  double cost() const;

  std::vector<PrecisionOption> options;
  Measurement measurement;
  std::vector<AccuracyLog::Step> steps;
};

// Adds the options with the most gain for their cost, until the goal is met or
// none is left within the cost. Then takes back, the last first, those that
// it can do without.
absl::StatusOr<Allocation> SearchPrecision(
    const SearchProblem& problem, std::vector<PrecisionOption> start = {});

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_SEARCH_H_
