#ifndef QCAST_IMPROVE_ROUND_REFIT_H_
#define QCAST_IMPROVE_ROUND_REFIT_H_

#include <map>
#include <vector>

#include "data/samples.h"
#include "improve/round/round_layer.h"
#include "rewrite/plan.h"

namespace qcast {

// Rounds the layers in order. Each sees the inputs that the rounded layers
// before it make, and is fitted to what the float model computes. The result is
// by layer's output, and empty for a model with variables.
absl::StatusOr<std::map<TensorId, RoundedLayer>> RefitLayers(
    const Model& model, const SubgraphPlan& plan, std::vector<Sample> samples,
    const RoundOptions& options, int threads);

}  // namespace qcast

#endif  // QCAST_IMPROVE_ROUND_REFIT_H_
