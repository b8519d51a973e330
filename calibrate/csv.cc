#include "calibrate/csv.h"

#include <csv.h>

#include <algorithm>
#include <string_view>

#include "base/file.h"

namespace qcast {
namespace {

// The separator that the first line has most of outside quotes.
char FindSeparator(std::string_view text) {
  std::string bare;
  bool is_quoted = false;
  for (const char c : text.substr(0, text.find_first_of("\r\n"))) {
    if (c == '"') is_quoted = !is_quoted;
    if (!is_quoted) bare += c;
  }
  return std::ranges::max({'\t', ';', ','}, {}, [&](char separator) {
    return std::ranges::count(bare, separator);
  });
}

void AddCell(void* text, size_t size, void* table) {
  static_cast<std::vector<CsvRow>*>(table)->back().push_back(
      size > 0 ? std::string(static_cast<char*>(text), size) : "");
}

void EndRow(int /*terminator*/, void* table) {
  static_cast<std::vector<CsvRow>*>(table)->emplace_back();
}

}  // namespace

absl::StatusOr<std::vector<CsvRow>> ReadCsv(const std::string& path) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, MapFile(path));
  std::string_view text = file.view();
  QCAST_REQUIRE(text.find('\0') == std::string_view::npos, path,
                " is not UTF-8 text. Save it as CSV in UTF-8.");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  csv_parser parser;
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  csv_set_delim(&parser, FindSeparator(text));
  csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });
  std::vector<CsvRow> rows(1);
  const bool is_valid = csv_parse(&parser, text.data(), text.size(), AddCell,
                                  EndRow, &rows) == text.size() &&
                        csv_fini(&parser, AddCell, EndRow, &rows) == 0;
  csv_free(&parser);
  QCAST_REQUIRE(is_valid, path, ": row ", rows.size(),
                " has a stray quote. Save the table as CSV again.");
  std::erase_if(rows, [](const CsvRow& row) {
    return std::ranges::all_of(row, &std::string::empty);
  });
  return rows;
}

}  // namespace qcast
