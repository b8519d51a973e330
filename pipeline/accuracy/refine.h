// The slow techniques of --effort max. Each gives a draft for the caller to
// judge.

#ifndef QCAST_PIPELINE_ACCURACY_REFINE_H_
#define QCAST_PIPELINE_ACCURACY_REFINE_H_

#include <vector>

#include "pipeline/accuracy/draft.h"
#include "pipeline/options.h"

namespace qcast {

// Stretches and shrinks the ranges of the tensors with the most blame.
absl::StatusOr<Draft> SearchRanges(Draft draft,
                                   const std::vector<Sample>& samples,
                                   const RunOptions& options);

// Rounds the layers anew with RefitLayers.
absl::StatusOr<Draft> Refit(Draft draft, const std::vector<Sample>& samples,
                            const RoundOptions& options, int threads);

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_REFINE_H_
