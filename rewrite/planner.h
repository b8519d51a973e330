#ifndef QCAST_REWRITE_PLANNER_H_
#define QCAST_REWRITE_PLANNER_H_

#include <string>
#include <vector>

#include "rewrite/plan.h"
#include "rewrite/ranges.h"

namespace qcast {

// `ranges` has an entry for each subgraph, and is read in static mode only.
absl::StatusOr<Plan> MakePlan(const Model& model,
                              std::vector<GraphRanges> ranges,
                              const PlanOptions& options);

}  // namespace qcast

#endif  // QCAST_REWRITE_PLANNER_H_
