// Which operators can, and which should, have more precision than their mode's.

#ifndef QCAST_IMPROVE_LEVELS_H_
#define QCAST_IMPROVE_LEVELS_H_

#include <optional>
#include <vector>

#include "rewrite/plan.h"

namespace qcast {

// What an operator's activations can be raised to: float, or int16 where the
// model must be all integer. Nothing if the target has neither.
std::optional<Level> FirstLevel(OpCode code, const PlanOptions& options);

bool HasConstantWeights(const Subgraph& graph, const Operator& op);

// Whether weights follow an operator that 8 bits do not suit, such as a norm.
bool HasHazardInBody(const Subgraph& graph, const SubgraphPlan& plan);

// By operator: whether it is part of the arithmetic around a FULLY_CONNECTED,
// such as a residual, an activation or attention. All are false without a
// hazard in the body.
std::vector<bool> FindBetweenProducts(const Subgraph& graph,
                                      const SubgraphPlan& plan);

}  // namespace qcast

#endif  // QCAST_IMPROVE_LEVELS_H_
