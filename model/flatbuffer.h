// Between FlatBuffers and Tables. The schema drives both directions, so a table
// or field that is added to it round-trips with no change to the code.

#ifndef QCAST_MODEL_FLATBUFFER_H_
#define QCAST_MODEL_FLATBUFFER_H_

#include <map>

#include "base/buffer.h"
#include "base/status.h"
#include "model/table.h"

namespace qcast {

// Verifies a .tflite file and returns its Model table. Lists of bytes are
// slices of `file`. A field that the schema lacks is an error, since writing
// the model again would lose it.
struct Flatbuffer {
  Table root;
  size_t size = 0;  // Up to the end of the last thing that it refers to.
};
absl::StatusOr<Flatbuffer> DecodeFlatbuffer(const Buffer& file);

// The inverse. Lists of bytes are aligned to 16 bytes from the start.
absl::StatusOr<Buffer> EncodeFlatbuffer(const Table& model);

// Makes some of an encoded model's buffers, by index, take their data from
// lists at those places in a file that starts with the model.
absl::StatusOr<Buffer> PointBuffersAt(const std::map<size_t, uint64_t>& places,
                                      const Buffer& model, uint64_t file_size);

}  // namespace qcast

#endif  // QCAST_MODEL_FLATBUFFER_H_
