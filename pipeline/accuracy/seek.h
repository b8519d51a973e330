// The main job's work for accuracy, between calibrating and planning for good.

#ifndef QCAST_PIPELINE_ACCURACY_SEEK_H_
#define QCAST_PIPELINE_ACCURACY_SEEK_H_

#include "pipeline/accuracy/draft.h"
#include "pipeline/pipeline.h"

namespace qcast {

// Improves each entry point that the reservoir has samples for, and makes it
// meet the budget if there is one. `source` is the user's model, runnable.
absl::Status SeekAccuracy(const Model& source, const QuantizeOptions& options,
                          Draft& draft, Summary& summary);

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_SEEK_H_
