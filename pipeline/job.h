// The main job, for one model.

#ifndef QCAST_PIPELINE_JOB_H_
#define QCAST_PIPELINE_JOB_H_

#include "pipeline/pipeline.h"
#include "pipeline/recipe_file.h"
#include "pipeline/steps.h"

namespace qcast {

// Leaves in `settings` what it takes to do the same again.
absl::StatusOr<Quantized> RunJob(const LoadedModel& source,
                                 JobSettings& settings);

}  // namespace qcast

#endif  // QCAST_PIPELINE_JOB_H_
