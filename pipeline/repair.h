// Keeps a job going until its model is above the floor.

#ifndef QCAST_PIPELINE_REPAIR_H_
#define QCAST_PIPELINE_REPAIR_H_

#include <functional>
#include <optional>
#include <vector>

#include "evaluate/floor.h"
#include "improve/holdout.h"
#include "pipeline/finish.h"

namespace qcast {

// A candidate with what has become of it.
struct Attempt {
  bool needs_repair() const { return gap.is_below() || !doubt.empty(); }
  std::string cause() const { return gap.is_below() ? gap.fact : doubt; }

  Candidate candidate;
  Summary summary;  // Of the steps up to the candidate.
  Finished finished;
  FloorGap gap;
  // A figure that is above the floor by less than its standard error.
  std::string doubt;
  // It skipped the accuracy steps, and its repair starts with them.
  bool needs_steps = false;
  // The first entry point's, on few unseen samples, if the floor has needed it.
  std::optional<Comparison> check;
};

struct FloorStep {
  ExportStep output;
  // The search for a budget has had the floor in view, and needs no repair.
  bool repairs = true;
  bool is_fast = false;
  // The modes that may take the candidate's place, the fastest first.
  std::vector<Mode> fallbacks;
  // Makes a candidate in one of those, with the summary of its steps.
  std::function<absl::StatusOr<Attempt>(Mode)> restart;
};

// Measures a finished attempt. Below the floor, it raises the layers to blame
// and then tries the fallback modes. Returns the best attempt, whose gap may
// still be below.
absl::StatusOr<Attempt> HoldFloor(const FloorStep& step,
                                  const LoadedModel& source,
                                  std::vector<Holdout>& holdouts,
                                  Attempt attempt);

// How many samples a figure takes if nothing asks for all.
inline size_t FewSamples(bool is_fast) {
  return is_fast ? 8 : kMostTestSamples;
}

}  // namespace qcast

#endif  // QCAST_PIPELINE_REPAIR_H_
