// What a file holds beside the parts that its format describes.

#ifndef QCAST_FORMATS_TFLITE_LEFTOVERS_H_
#define QCAST_FORMATS_TFLITE_LEFTOVERS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "base/status.h"

namespace qcast {

// Copies the zip of labels and vocabularies that may end `file`, to be placed
// at `new_start` in another: its offsets count from the start of the file. No
// value if there is none.
absl::StatusOr<Buffer> MoveArchive(std::string_view file, uint64_t new_start);

// The runs of a file's bytes that lie in none of those slices of it. Runs of
// zeros are padding, and are left out.
std::vector<Buffer> FindLeftovers(const Buffer& file,
                                  std::vector<Buffer> known);

// Whether `bytes` hold, as a number, the place in the file at which that run of
// it starts or its padding ends.
bool PointsAt(const Buffer& bytes, const Buffer& file, const Buffer& run);

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_LEFTOVERS_H_
