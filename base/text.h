#ifndef QCAST_BASE_TEXT_H_
#define QCAST_BASE_TEXT_H_

#include <string>

#include "base/buffer.h"
#include "base/status.h"

namespace qcast {

// A text file as UTF-8. Spreadsheets and PowerShell also save UTF-16, which
// starts with a byte order mark.
absl::StatusOr<Buffer> ReadText(const std::string& path);

}  // namespace qcast

#endif  // QCAST_BASE_TEXT_H_
