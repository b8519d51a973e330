// Tables as spreadsheets save them: with commas, semicolons, tabs or bars, with
// quotes, any line ends and perhaps a byte order mark.

#ifndef QCAST_DATA_CSV_H_
#define QCAST_DATA_CSV_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "base/pattern.h"
#include "base/status.h"

namespace qcast {

// Reads 1.5e3, 1,234.5 or 1 234,5, and TRUE and FALSE. `decimal` is '.' or ','.
std::optional<double> ParseNumber(const std::string& text, char decimal);

// With either decimal mark.
bool IsNumber(const std::string& text);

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
  char separator() const { return separator_; }

  // Nothing after the last row.
  absl::StatusOr<std::optional<CsvRow>> Next();

 private:
  CsvReader(std::string path, Buffer file, char separator);

  absl::StatusOr<CsvRow> ReadRow();

  std::string path_;
  Buffer file_;
  std::string_view rest_;
  size_t evicted_ = 0;  // The pages of so many bytes have been given back.
  char separator_;
  const Pattern* cell_;
  int64_t rows_ = 0;
  int64_t first_row_ = 0;  // Those before it are a title.
};

absl::StatusOr<std::vector<CsvRow>> ReadCsv(const std::string& path);

// The column that a header calls the label, or nothing.
std::optional<size_t> LabelColumn(const CsvRow& header);

}  // namespace qcast

#endif  // QCAST_DATA_CSV_H_
