// The plans that are best for their cost, as blame and the cost model predict.
// Rounding goes only if all operators around a tensor are raised, and each
// border costs a cast, so operators have to be chosen together.

#ifndef QCAST_IMPROVE_PRECISION_FRONTIER_H_
#define QCAST_IMPROVE_PRECISION_FRONTIER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "evaluate/comparison.h"
#include "improve/candidate.h"
#include "improve/precision/search.h"

namespace qcast {

// The options that lead from the candidate's plan along those, the best first.
// `layers` have the candidate's blame.
absl::StatusOr<std::vector<PrecisionOption>> FindFrontier(
    const Candidate& candidate, int subgraph,
    const std::vector<Comparison::Layer>& layers, const std::string& reason);

// How many of the first options are worth that share of the price of their
// time, when no goal asks for them.
size_t CountWorthwhile(const std::vector<PrecisionOption>& options,
                       double price = 1);

// The operators to give float arithmetic, for the least time. Integers stay
// only where they are predicted to be `margin` times as fast.
absl::StatusOr<Overrides> FindFastest(const Candidate& candidate, int subgraph,
                                      double margin, const std::string& reason);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_FRONTIER_H_
