#ifndef QCAST_MODEL_READER_H_
#define QCAST_MODEL_READER_H_

#include <string>

#include "base/buffer.h"
#include "base/status.h"
#include "model/graph.h"

namespace qcast {

// Parses a .tflite file without copying its weights. In the result every index
// is in range, and every dense constant has all of its bytes.
absl::StatusOr<Model> ParseModel(const Buffer& file);

}  // namespace qcast

#endif  // QCAST_MODEL_READER_H_
