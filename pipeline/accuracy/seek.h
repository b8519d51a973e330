// The main job's work for accuracy, between calibrating and planning for good.

#ifndef QCAST_PIPELINE_ACCURACY_SEEK_H_
#define QCAST_PIPELINE_ACCURACY_SEEK_H_

#include "improve/candidate.h"
#include "pipeline/pipeline.h"

namespace qcast {

// Improves each entry point that the reservoir has samples for, and makes it
// meet the budget if there is one. `source` is the user's model, runnable.
absl::Status SeekAccuracy(const Model& source, const QuantizeOptions& options,
                          Candidate& candidate, Summary& summary);

// Whether the options leave a layer's precision open: narrow weights and a
// recipe's rules are asked for by name.
bool MayRaise(const PlanOptions& options);

// Whether the model is small enough to look for blame unasked.
bool IsBlameAffordable(const Model& model);

// Raises the layers to blame until each entry point has half the floor's error,
// or as little as it can have. Returns by how many dB that is missed.
absl::StatusOr<double> RaiseAboveFloor(const Model& source,
                                       const QuantizeOptions& options,
                                       Candidate& candidate,
                                       AccuracyLog::Repair& repair);

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_SEEK_H_
