// What synthetic samples can show of a model, and do for it.

#ifndef QCAST_PIPELINE_WITHOUT_DATA_H_
#define QCAST_PIPELINE_WITHOUT_DATA_H_

#include <functional>

#include "absl/status/statusor.h"
#include "pipeline/repair.h"

namespace qcast {

struct SyntheticStep {
  RunOptions run;
  Effort effort = Effort::kDefault;
  // Makes and finishes an attempt whose steps have these samples.
  std::function<absl::StatusOr<Attempt>(const Split&)> restart;
};

// Gives the attempt's summary a synthetic check, unless the model is too large
// or cannot run on such samples. They are too unlike data to refuse a model or
// to change its precision. But a model of pictures is rounded for them if they
// show it near the floor, or at --effort max.
absl::StatusOr<Attempt> UseSyntheticSamples(const SyntheticStep& step,
                                            const LoadedModel& source,
                                            Attempt attempt);

}  // namespace qcast

#endif  // QCAST_PIPELINE_WITHOUT_DATA_H_
