// What `inspect --placement` says: how calibration would share a model between
// the CPU and a GPU. It needs no GPU.

#ifndef QCAST_PIPELINE_PLACEMENT_H_
#define QCAST_PIPELINE_PLACEMENT_H_

#include <string>

#include "base/status.h"
#include "pipeline/model_file.h"
#include "report/json.h"

namespace qcast {

// Of the first signature's optimized graph, at its declared shapes.
absl::StatusOr<PlacementInfo> InspectPlacement(const ModelFile& input);

}  // namespace qcast

#endif  // QCAST_PIPELINE_PLACEMENT_H_
