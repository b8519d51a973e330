// What the algorithms for dense layers with float activations have in common.
// They work layer by layer, and across all signatures that share the weights.

#ifndef QCAST_IMPROVE_MATRICES_H_
#define QCAST_IMPROVE_MATRICES_H_

#include <vector>

#include "improve/algorithm.h"
#include "improve/layerwise_runner.h"
#include "improve/planned_weights.h"

namespace qcast {

// The samples to fit to, by entry point, the one with the most rows first. A
// language model without data has synthetic ones.
std::vector<std::vector<Sample>> SamplesToFit(const ImproveContext& context,
                                              const Candidate& candidate);

// Those with scales by row or by block, where they get less than 8 bits or the
// model is a language model.
absl::StatusOr<TiedWeights> FindMatrices(const Candidate& candidate);

// Of the dense layer at that index.
ConstantKey MatrixKey(const Subgraph& graph, int layer);

// The stops up to the last that has one of the matrices.
std::vector<Stop> StopsFor(const Program& program, int subgraph,
                           const TiedWeights& matrices);

// Takes out those that the stop's layers read.
std::vector<PlannedWeights> TakeMatrices(const Subgraph& graph,
                                         const Stop& stop,
                                         TiedWeights& matrices);

// The bytes of the largest tensor that a dense layer reads.
int64_t WidestInput(const Subgraph& graph);

}  // namespace qcast

#endif  // QCAST_IMPROVE_MATRICES_H_
