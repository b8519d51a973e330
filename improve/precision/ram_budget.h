// --max-ram. Every plan keeps to it, so each search for precision measures what
// the budget allows.

#ifndef QCAST_IMPROVE_PRECISION_RAM_BUDGET_H_
#define QCAST_IMPROVE_PRECISION_RAM_BUDGET_H_

#include <vector>

#include "improve/candidate.h"

namespace qcast {

// `model` is fused. True if there is no budget.
bool FitsRam(Model model, const PlanOptions& options);

// Plans again, with int8 for as many int16 and float operators as the budget
// demands, or for all. Those at which most values are live go first.
absl::StatusOr<Planned> WithinRam(Planned planned,
                                  const std::vector<GraphRanges>& ranges,
                                  PlanOptions options);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_RAM_BUDGET_H_
