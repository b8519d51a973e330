#ifndef QCAST_FORMATS_TFLITE_READER_H_
#define QCAST_FORMATS_TFLITE_READER_H_

#include <string>

#include "base/buffer.h"
#include "base/status.h"
#include "ir/graph.h"

namespace qcast {

// Parses a .tflite file without copying its weights. In the result every index
// is in range, and every dense constant has all of its bytes.
// With `weights`, the external buffers are those bytes, and become constants.
absl::StatusOr<Model> ParseModel(const Buffer& file,
                                 const Buffer& weights = {});

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_READER_H_
