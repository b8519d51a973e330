// Bias correction for the errors of activations. Values below half a step all
// round to zero, and clipping only ever lowers a peak, so neither averages out.

#ifndef QCAST_IMPROVE_MEAN_ERRORS_H_
#define QCAST_IMPROVE_MEAN_ERRORS_H_

#include "absl/status/status.h"
#include "improve/candidate.h"

namespace qcast {

// Measures a subgraph's shifts anew, if the candidate has samples for them.
absl::Status CorrectMeanErrors(Candidate& candidate, int subgraph);

}  // namespace qcast

#endif  // QCAST_IMPROVE_MEAN_ERRORS_H_
