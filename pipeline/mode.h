// Settles what the main job is to make, before it does any work.

#ifndef QCAST_PIPELINE_MODE_H_
#define QCAST_PIPELINE_MODE_H_

#include "pipeline/options.h"

namespace qcast {

// The mode, the types and all else that the options, the model and the target
// say of the plan. Fails with kFailedPrecondition if they do not go together.
absl::StatusOr<PlanOptions> ChoosePlanOptions(const Model& model,
                                              const QuantizeOptions& options);

// The modes that the options and the target leave open in place of the plan's,
// the fastest first.
std::vector<Mode> FallbackModes(const QuantizeOptions& options,
                                const PlanOptions& plan);

}  // namespace qcast

#endif  // QCAST_PIPELINE_MODE_H_
