// What the algorithms for a language model's dense layers have in common.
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
// model is a language model. In static mode that takes texts.
absl::StatusOr<TiedWeights> FindMatrices(const ImproveContext& context,
                                         const Candidate& candidate);

// The split that has logits, or else the first. Null if there is none.
const Split* MainSplit(const ImproveContext& context, const Model& model);

// The acceptance rule on that split. It puts `before` in the candidate's place
// unless that is better, or with `is_trusted` no worse, and logs the gain.
absl::Status KeepIfBetter(const ImproveContext& context, const char* step,
                          bool is_trusted, Candidate before,
                          Candidate& candidate, AccuracyLog& log);

// Of the dense layer at that index.
ConstantKey MatrixKey(const Subgraph& graph, int layer);

// The stops up to the last that has one of the matrices.
std::vector<Stop> StopsFor(const Program& program, int subgraph,
                           const TiedWeights& matrices);

// Takes out those that the stop's layers read.
std::vector<PlannedWeights> TakeMatrices(const Subgraph& graph,
                                         const Stop& stop,
                                         TiedWeights& matrices);

// The bytes of the largest input of a dense layer, over all calls of a sample.
int64_t WidestInput(const Model& model, const Sample& sample);

}  // namespace qcast

#endif  // QCAST_IMPROVE_MATRICES_H_
