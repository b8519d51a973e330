// A look at the data before any work, for what would be misread.

#ifndef QCAST_DATA_SURVEY_H_
#define QCAST_DATA_SURVEY_H_

#include <functional>
#include <string>
#include <vector>

#include "data/data_options.h"
#include "ir/graph.h"

namespace qcast {

struct SurveyOptions {
  int threads = 0;
  // Keep the samples that have missing values, where each must give a result.
  bool keeps_incomplete = false;
  // If set, the float model's accuracy on data that is read in that way.
  std::function<absl::StatusOr<double>(const DataOptions&)> accuracy;
};

// Fails where the data's scale is open or cannot be meant, and for a flag that
// would do nothing. Adds to `options.skipped`, among the samples of its own
// shard, and returns notes on how the data is read.
absl::StatusOr<std::vector<std::string>> SurveyData(
    const Model& model, DataOptions& options, const SurveyOptions& survey);

}  // namespace qcast

#endif  // QCAST_DATA_SURVEY_H_
