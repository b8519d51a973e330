// Which operators can, and which should, have more precision than their mode's.

#ifndef QCAST_IMPROVE_PRECISION_LEVELS_H_
#define QCAST_IMPROVE_PRECISION_LEVELS_H_

#include <optional>
#include <vector>

#include "improve/candidate.h"
#include "improve/precision/search.h"

namespace qcast {

// What an operator's activations can be raised to: float, or int16 where the
// model must be all integer. Nothing if the target has neither.
std::optional<Level> FirstLevel(OpCode code, const PlanOptions& options);

// Whether weights follow an operator that 8 bits do not suit, such as a norm.
bool HasHazardInBody(const Subgraph& graph, const SubgraphPlan& plan);

// The operators without weights that 8 bits may not suit, as options of the
// precision search: those that would be float if they might, and all the
// arithmetic between a transformer's matrix products.
std::vector<PrecisionOption> FragileOperators(const Candidate& candidate,
                                              int subgraph,
                                              const SubgraphPlan& plan);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_LEVELS_H_
