// Tables as spreadsheets save them: with commas, semicolons, tabs or bars, with
// quotes, any line ends and perhaps a byte order mark.

#ifndef QCAST_DATA_CSV_H_
#define QCAST_DATA_CSV_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"

namespace qcast {

struct CsvRow {
  // Cells past its end are empty.
  const std::string& operator[](size_t column) const;

  int64_t number = 0;  // From 1, as a spreadsheet shows it.
  // Without the spaces around them, and without the empty ones at the end.
  std::vector<std::string> cells;
};

// Reads row by row, and passes over empty rows, comments and a title.
class CsvReader {
 public:
  static absl::StatusOr<CsvReader> Open(const std::string& path);
  CsvReader(CsvReader&& other) noexcept;
  CsvReader& operator=(CsvReader&& other) noexcept;
  ~CsvReader();

  char separator() const;

  // Nothing after the last row.
  absl::StatusOr<std::optional<CsvRow>> Next();

 private:
  class Parser;

  CsvReader(std::unique_ptr<Parser> parser, int64_t first_row);

  std::unique_ptr<Parser> parser_;
  int64_t first_row_;
};

absl::StatusOr<std::vector<CsvRow>> ReadCsv(const std::string& path);

// The column that a header calls the label, or nothing.
std::optional<size_t> LabelColumn(const CsvRow& header);

}  // namespace qcast

#endif  // QCAST_DATA_CSV_H_
