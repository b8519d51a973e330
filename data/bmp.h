#ifndef QCAST_DATA_BMP_H_
#define QCAST_DATA_BMP_H_

#include <string_view>

#include "base/status.h"
#include "data/pixels.h"

namespace qcast {

// Of an uncompressed BMP file. The message of a failure is only its cause.
absl::StatusOr<Pixels> DecodeBmp(std::string_view file);

}  // namespace qcast

#endif  // QCAST_DATA_BMP_H_
