#ifndef QCAST_DATA_METADATA_H_
#define QCAST_DATA_METADATA_H_

#include "data/source.h"
#include "ir/graph.h"

namespace qcast {

constexpr const char* kMediaPipeMetadata = "TFLITE_METADATA";

// What that entry says of the input at that position.
absl::StatusOr<InputMetadata> ReadInputMetadata(const Model& model,
                                                int subgraph, int position);

}  // namespace qcast

#endif  // QCAST_DATA_METADATA_H_
