// Which change of flags would save a ruined model.

#ifndef QCAST_PIPELINE_REMEDY_H_
#define QCAST_PIPELINE_REMEDY_H_

#include <functional>
#include <string>

#include "compare/floor.h"
#include "pipeline/recipe_file.h"

namespace qcast {

// Runs the job with other orders.
using Trial = std::function<absl::StatusOr<FloorGap>(Orders)>;

// The error for a model with that gap. It names the least change to the orders
// that a trial has shown to help.
absl::Status RefuseRuined(const FloorGap& gap, const Orders& orders,
                          const Trial& trial);

}  // namespace qcast

#endif  // QCAST_PIPELINE_REMEDY_H_
