#ifndef QCAST_BASE_TEXT_H_
#define QCAST_BASE_TEXT_H_

#include <string>

#include "base/buffer.h"
#include "base/os/file.h"
#include "base/status.h"

namespace qcast {

// A text file as UTF-8. Spreadsheets and PowerShell also save UTF-16, which
// starts with a byte order mark.
absl::StatusOr<Buffer> ReadText(const InputFile& input);

}  // namespace qcast

#endif  // QCAST_BASE_TEXT_H_
