#ifndef QCAST_FORMATS_TFLITE_LEFTOVERS_H_
#define QCAST_FORMATS_TFLITE_LEFTOVERS_H_

#include <vector>

#include "base/buffer.h"

namespace qcast {

// The runs of a file's bytes that lie in none of those slices of it. Runs of
// zeros are padding, and are left out.
std::vector<Buffer> FindLeftovers(const Buffer& file,
                                  std::vector<Buffer> known);

// Whether `bytes` hold, as a number, the place in the file at which that run of
// it starts or its padding ends.
bool PointsAt(const Buffer& bytes, const Buffer& file, const Buffer& run);

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_LEFTOVERS_H_
