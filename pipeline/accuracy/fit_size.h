// Spends the bytes that --max-size leaves on int8, for the weights that lose
// most for each byte that they save.

#ifndef QCAST_PIPELINE_ACCURACY_FIT_SIZE_H_
#define QCAST_PIPELINE_ACCURACY_FIT_SIZE_H_

#include <cstdint>
#include <vector>

#include "improve/candidate.h"

namespace qcast {

// Of the file that the candidate would make.
absl::StatusOr<int64_t> CandidateSize(Candidate candidate, const Model& source);

// `samples` are by entry point. Without any, the smallest weights go first.
absl::Status SpendBytes(int64_t spare,
                        const std::vector<std::vector<Sample>>& samples,
                        Candidate& candidate);

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_FIT_SIZE_H_
