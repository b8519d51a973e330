// GPTQ for models whose moments do not fit memory at once. Each layer sees the
// inputs that the rounded layers before it make.

#ifndef QCAST_IMPROVE_GPTQ_LAYER_BY_LAYER_H_
#define QCAST_IMPROVE_GPTQ_LAYER_BY_LAYER_H_

#include <vector>

#include "improve/planned_weights.h"

namespace qcast {

// Rounds the `open` matrices, for `all` samples by entry point. With
// `undoes_drift`, a layer also makes up for a part of the earlier layers'
// errors.
absl::Status RoundMatrices(const std::vector<std::vector<Sample>>& all,
                           bool undoes_drift, TiedWeights open,
                           Candidate& candidate);

}  // namespace qcast

#endif  // QCAST_IMPROVE_GPTQ_LAYER_BY_LAYER_H_
