// Equalization, better rounding and the rest, each kept only if it helps on
// samples that were held out of it.

#ifndef QCAST_PIPELINE_ACCURACY_IMPROVE_H_
#define QCAST_PIPELINE_ACCURACY_IMPROVE_H_

#include "improve/accuracy_log.h"
#include "improve/split.h"
#include "pipeline/options.h"

namespace qcast {

struct ImproveOptions {
  Effort effort = Effort::kDefault;
  RunOptions run;
  // Whether equalizing may make RELU6 clip what it did not.
  bool may_clip = true;
  // Whether a budget is likely to take away much of the activations' noise.
  bool expects_raises = false;
};

// Changes the part of the candidate that the samples are for.
absl::Status Improve(const SampleSplit& samples, const ImproveOptions& options,
                     Candidate& candidate, AccuracyLog& log);

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_IMPROVE_H_
