// Other models that a job could write, for its report.

#ifndef QCAST_PIPELINE_PLANS_H_
#define QCAST_PIPELINE_PLANS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "improve/holdout.h"
#include "pipeline/repair.h"
#include "report/summary.h"

namespace qcast {

// The attempt's own model, those further along the precision search's frontier,
// the one that nothing has raised, and those of the `modes`. All are tested on
// the same few samples. `plain` is the candidate before the accuracy steps.
absl::StatusOr<std::vector<Summary::Plan>> FindPlans(
    const LoadedModel& source, const Attempt& attempt, const Candidate& plain,
    const std::vector<Mode>& modes, Holdout& holdout);

}  // namespace qcast

#endif  // QCAST_PIPELINE_PLANS_H_
