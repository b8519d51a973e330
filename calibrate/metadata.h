#ifndef QCAST_CALIBRATE_METADATA_H_
#define QCAST_CALIBRATE_METADATA_H_

#include "calibrate/source.h"
#include "model/graph.h"

namespace qcast {

constexpr const char* kMediaPipeMetadata = "TFLITE_METADATA";

// What that entry says of the input at that position.
absl::StatusOr<InputMetadata> ReadInputMetadata(const Model& model,
                                                int subgraph, int position);

}  // namespace qcast

#endif  // QCAST_CALIBRATE_METADATA_H_
