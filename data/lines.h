#ifndef QCAST_DATA_LINES_H_
#define QCAST_DATA_LINES_H_

#include <string>
#include <vector>

#include "base/status.h"

namespace qcast {

// A text file's lines, without their ends and any byte order mark.
absl::StatusOr<std::vector<std::string>> ReadLines(const std::string& path);

}  // namespace qcast

#endif  // QCAST_DATA_LINES_H_
