// From a draft to the file.

#ifndef QCAST_PIPELINE_FINISH_H_
#define QCAST_PIPELINE_FINISH_H_

#include "pipeline/accuracy/draft.h"
#include "pipeline/steps.h"

namespace qcast {

struct Finished {
  Model model;
  Quantized result;  // Its summary has no check yet.
};

// Takes the draft as far as the options' stage, and verifies it. `summary` is
// that of the job so far.
absl::StatusOr<Finished> Finish(const LoadedModel& source,
                                const QuantizeOptions& options,
                                const Draft& draft, Summary summary);

// Fails if that size is beyond --max-size.
absl::Status CheckSize(int64_t size, const LoadedModel& source,
                       const QuantizeOptions& options);

}  // namespace qcast

#endif  // QCAST_PIPELINE_FINISH_H_
