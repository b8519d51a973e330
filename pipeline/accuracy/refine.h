// The slow techniques of --effort max. Each gives a candidate for the caller to
// judge.

#ifndef QCAST_PIPELINE_ACCURACY_REFINE_H_
#define QCAST_PIPELINE_ACCURACY_REFINE_H_

#include <vector>

#include "improve/candidate.h"
#include "pipeline/options.h"

namespace qcast {

// Stretches and shrinks the ranges of the tensors with the most blame.
absl::StatusOr<Candidate> SearchRanges(Candidate candidate,
                                       const std::vector<Sample>& samples,
                                       const RunOptions& options);

// Rounds the layers anew with RefitLayers.
absl::StatusOr<Candidate> Refit(Candidate candidate,
                                const std::vector<Sample>& samples,
                                const RoundOptions& options, int threads);

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_REFINE_H_
