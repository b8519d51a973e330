#ifndef QCAST_FORMATS_TFLITE_WRITER_H_
#define QCAST_FORMATS_TFLITE_WRITER_H_

#include <vector>

#include "base/buffer.h"
#include "base/status.h"
#include "ir/graph.h"

namespace qcast {

// The pieces of a .tflite file, in order. Equal buffers are stored once.
absl::StatusOr<std::vector<Buffer>> SerializeModel(const Model& model);

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_WRITER_H_
