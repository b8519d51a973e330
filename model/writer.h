#ifndef QCAST_MODEL_WRITER_H_
#define QCAST_MODEL_WRITER_H_

#include <vector>

#include "base/buffer.h"
#include "base/status.h"
#include "model/graph.h"

namespace qcast {

// The pieces of a .tflite file, in order. Equal buffers are stored once.
absl::StatusOr<std::vector<Buffer>> SerializeModel(const Model& model);

}  // namespace qcast

#endif  // QCAST_MODEL_WRITER_H_
