// The steps that improve a calibrated candidate and allocate its precision.

#ifndef QCAST_PIPELINE_ACCURACY_H_
#define QCAST_PIPELINE_ACCURACY_H_

#include <map>
#include <optional>
#include <vector>

#include "improve/algorithm.h"
#include "improve/precision/budget.h"
#include "pipeline/finish.h"

namespace qcast {

struct AccuracyStep {
  ImproveContext improve;
  std::optional<Budget> budget;
  ExportStep output;  // For its limit on the size.
  // What an earlier job bought for that size. It stands in for the search.
  std::optional<std::map<TensorKey, PrecisionOverride>> saved;
};

// Fails if the labels, the metric or --max-drop do not fit the model and its
// data. `source` is runnable.
absl::Status CheckMetric(const Model& source, const QuantizeOptions& options);

// There is a holdout for each split. `source` is the user's model, runnable.
// Returns the overrides that the size bought.
absl::StatusOr<std::map<TensorKey, PrecisionOverride>> SeekAccuracy(
    const AccuracyStep& step, const Model& source,
    std::vector<Holdout>& holdouts, Candidate& candidate, AccuracyLog& log);

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_H_
