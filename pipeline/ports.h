// What a static job settles about the model's inputs and outputs.

#ifndef QCAST_PIPELINE_PORTS_H_
#define QCAST_PIPELINE_PORTS_H_

#include <string>
#include <vector>

#include "data/data_options.h"
#include "improve/candidate.h"

namespace qcast {

// The range that each float input of the first entry point had in calibration.
std::vector<ForInput<Range>> SeenInputRanges(const Candidate& candidate);

// Pins the ranges that --input-range and the metadata demand, and finds the
// state. Fails for a float input that has neither a range nor a pin.
absl::Status SettlePorts(const DataOptions& data,
                         const std::vector<ForInput<Range>>& input_ranges,
                         Candidate& candidate,
                         std::vector<std::string>& warnings);

}  // namespace qcast

#endif  // QCAST_PIPELINE_PORTS_H_
