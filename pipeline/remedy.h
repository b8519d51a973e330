// Which change of flags would save a ruined model.

#ifndef QCAST_PIPELINE_REMEDY_H_
#define QCAST_PIPELINE_REMEDY_H_

#include <functional>
#include <string>

#include "evaluate/floor.h"
#include "pipeline/recipe_file.h"

namespace qcast {

// Runs the job with other settings.
using Trial = std::function<absl::StatusOr<FloorGap>(JobSettings)>;

// The error for a model with that gap. It names the least change to the
// settings that a trial has shown to help.
absl::Status RefuseRuined(const FloorGap& gap, const JobSettings& settings,
                          const Trial& trial);

// How that error starts.
constexpr const char* kWouldBeRuined = "the model would be ruined: ";

}  // namespace qcast

#endif  // QCAST_PIPELINE_REMEDY_H_
