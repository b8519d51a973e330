// What a static job settles about the model's outputs.

#ifndef QCAST_PIPELINE_HEADS_H_
#define QCAST_PIPELINE_HEADS_H_

#include <string>
#include <vector>

#include "data/data_options.h"
#include "improve/candidate.h"

namespace qcast {

// Pins the ranges that --output-range gives. Scores that an application will
// threshold get fine steps near the threshold: from a wider type if there is
// one, or else from a pin.
absl::Status SettleHeads(const std::vector<ForInput<Range>>& output_ranges,
                         Candidate& candidate,
                         std::vector<std::string>& warnings);

}  // namespace qcast

#endif  // QCAST_PIPELINE_HEADS_H_
