// Keeps a job going until its model is above the floor.

#ifndef QCAST_PIPELINE_REPAIR_H_
#define QCAST_PIPELINE_REPAIR_H_

#include <functional>
#include <optional>

#include "evaluate/floor.h"
#include "pipeline/finish.h"

namespace qcast {

// A candidate with what has become of it.
struct Attempt {
  Candidate candidate;
  Summary summary;  // Of the steps up to the candidate.
  Finished finished;
  FloorGap gap;
  // It skipped the accuracy steps, and its repair starts with them.
  bool needs_steps = false;
  // The first entry point's, on few unseen samples, if the floor has needed it.
  std::optional<Comparison> check;
};

// Makes a candidate in another mode, with the summary of its steps.
using Restart = std::function<absl::StatusOr<Attempt>(Mode)>;

// Measures a finished attempt. Below the floor, it raises the layers to blame
// and then tries the fallback modes. Returns the best attempt, whose gap may
// still be below.
absl::StatusOr<Attempt> HoldFloor(const LoadedModel& source,
                                  const QuantizeOptions& options,
                                  Attempt attempt, const Restart& restart);

}  // namespace qcast

#endif  // QCAST_PIPELINE_REPAIR_H_
