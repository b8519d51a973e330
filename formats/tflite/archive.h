// The zip of labels and vocabularies that may follow a model. Its offsets count
// from the start of the file, so they change when it moves.

#ifndef QCAST_FORMATS_TFLITE_ARCHIVE_H_
#define QCAST_FORMATS_TFLITE_ARCHIVE_H_

#include <cstdint>

#include "base/buffer.h"
#include "base/status.h"

namespace qcast {

// The zip at the end of `file` as a file of its own; no value if there is none.
absl::StatusOr<Buffer> DetachArchive(const Buffer& file);

// The bytes of such a zip, to be placed at `offset` in another file.
absl::StatusOr<Buffer> PlaceArchive(const Buffer& archive, uint64_t offset);

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_ARCHIVE_H_
