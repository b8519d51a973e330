// From a candidate to the file.

#ifndef QCAST_PIPELINE_FINISH_H_
#define QCAST_PIPELINE_FINISH_H_

#include "improve/candidate.h"
#include "pipeline/steps.h"

namespace qcast {

struct Finished {
  Model model;
  Quantized result;  // Its summary has no check yet.
};

// Takes the candidate as far as the options' stage, and verifies it. `summary`
// is that of the job so far.
absl::StatusOr<Finished> Finish(const LoadedModel& source,
                                const QuantizeOptions& options,
                                const Candidate& candidate, Summary summary);

// Fails if that size is beyond --max-size.
absl::Status CheckSize(int64_t size, const LoadedModel& source,
                       const QuantizeOptions& options);

}  // namespace qcast

#endif  // QCAST_PIPELINE_FINISH_H_
