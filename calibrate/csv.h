#ifndef QCAST_CALIBRATE_CSV_H_
#define QCAST_CALIBRATE_CSV_H_

#include <string>
#include <vector>

#include "base/status.h"

namespace qcast {

using CsvRow = std::vector<std::string>;

// Reads a table as spreadsheets save it: with commas, semicolons or tabs, with
// quotes, any line ends and perhaps a byte order mark. Skips empty rows.
absl::StatusOr<std::vector<CsvRow>> ReadCsv(const std::string& path);

}  // namespace qcast

#endif  // QCAST_CALIBRATE_CSV_H_
