// The main job for a .litertlm or .task file, model by model.

#ifndef QCAST_PIPELINE_CONTAINER_JOB_H_
#define QCAST_PIPELINE_CONTAINER_JOB_H_

#include <map>
#include <string>

#include "pipeline/pipeline.h"
#include "pipeline/recipe_file.h"

namespace qcast {

// `settings` are by the name of a section, as LoadJobSettings gives them.
absl::StatusOr<Quantized> RunContainerJob(
    const Buffer& file, std::map<std::string, JobSettings> settings);

}  // namespace qcast

#endif  // QCAST_PIPELINE_CONTAINER_JOB_H_
