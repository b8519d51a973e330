#include "data/csv.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/os/large.h"
#include "base/text.h"

namespace qcast {
namespace {

constexpr size_t kEvictedAtOnce = 64 << 10;
constexpr size_t kMaxColumns = 1 << 22;
// So many rows, or cells, show how a table is laid out.
constexpr size_t kTellingRows = 40;
constexpr size_t kTellingCells = 1 << 20;

std::string_view Trim(std::string_view cell) {
  for (size_t size = 0; size != cell.size();) {
    size = cell.size();
    // With no-break and zero-width spaces, and the mark of a file joined on.
    for (const std::string_view space :
         {" ", "\t", "\u00A0", "\u200B", "\uFEFF"}) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

// The width that most rows have, if it is above one, and how many have it.
std::pair<size_t, int> UsualWidth(const std::vector<CsvRow>& rows) {
  std::map<size_t, int> counts;
  for (const CsvRow& row : rows) ++counts[row.cells.size()];
  std::pair<size_t, int> usual = {1, 0};
  for (const auto& [width, count] : counts) {
    if (count >= usual.second) usual = {width, count};
  }
  return usual.first > 1 ? usual : std::pair<size_t, int>(1, 0);
}

// A title is narrower than the table, and has at most one number, which does
// not come first.
int64_t FirstRow(const std::vector<CsvRow>& rows) {
  const size_t width = UsualWidth(rows).first;
  const auto first = std::ranges::find_if(rows, [&](const CsvRow& row) {
    return row.cells.size() >= width || IsNumber(row[0]) ||
           std::ranges::count_if(row.cells, IsNumber) > 1;
  });
  return first == rows.end() ? 0 : first->number;
}

// The first rows, up to any fault.
std::vector<CsvRow> Head(CsvReader reader) {
  std::vector<CsvRow> rows;
  for (size_t cells = 0; rows.size() < kTellingRows && cells < kTellingCells;) {
    std::optional<CsvRow> row = reader.Next().value_or(std::nullopt);
    if (!row) break;
    cells += row->cells.size();
    rows.push_back(*std::move(row));
  }
  return rows;
}

}  // namespace

std::optional<double> ParseNumber(const std::string& text, char decimal) {
  double value = 0;
  if ((decimal == '.' || !absl::StrContains(text, '.')) &&
      absl::SimpleAtod(text, &value)) {
    return value;
  }
  if (absl::EqualsIgnoreCase(text, "true")) return 1;
  if (absl::EqualsIgnoreCase(text, "false")) return 0;
  // The other mark, a space or an apostrophe may part the thousands.
  std::string plain =
      absl::StrReplaceAll(text, {{decimal == '.' ? "," : ".", " "},
                                 {decimal == '.' ? "." : ",", "."},
                                 {"\u00A0", " "},
                                 {"\u202F", " "},
                                 {"'", " "},
                                 {"\u2019", " "},
                                 {"\u2212", "-"}});
  static const Pattern& grouped =
      Pattern::Constant(R"([-+]?[1-9]\d{0,2}( \d{3})+(\.\d*)?)");
  if (absl::StrContains(plain, ' ')) {
    if (!grouped.Match(plain, Pattern::Extent::kWhole)) return std::nullopt;
    std::erase(plain, ' ');
  }
  return absl::SimpleAtod(plain, &value) ? std::optional(value) : std::nullopt;
}

bool IsNumber(const std::string& text) {
  return ParseNumber(text, '.') || ParseNumber(text, ',');
}

const std::string& CsvRow::operator[](size_t column) const {
  static const auto* const empty = new std::string;
  return column < cells.size() ? cells[column] : *empty;
}

CsvReader::CsvReader(std::string path, Buffer file, char separator)
    : path_(std::move(path)),
      file_(std::move(file)),
      rest_(file_.view()),
      separator_(separator),
      // RFC 4180's cell, with spaces around its quotes, and what ends it.
      cell_(&Pattern::Constant(absl::StrReplaceAll(
          R"re( *+(?:"((?:[^"]++|"")*+)" *+|([^"\r\nS]*+))([S]|\r\n?|\n|\z))re",
          {{"S", std::string(1, separator)}}))) {
  if (rest_.starts_with("\uFEFF")) rest_.remove_prefix(3);
}

absl::StatusOr<CsvReader> CsvReader::Open(const std::string& path) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, ReadText(path));
  // The separator that gives the most rows of one width. A comma loses a tie,
  // since it may be part of a number.
  CsvReader chosen(path, file, ',');
  int best = 0;
  for (const char separator : {'\t', ';', '|', ','}) {
    const CsvReader reader(path, file, separator);
    const std::vector<CsvRow> head = Head(reader);
    if (const int count = UsualWidth(head).second; count > best) {
      best = count;
      chosen = reader;
      chosen.first_row_ = FirstRow(head);
    }
  }
  return chosen;
}

absl::StatusOr<CsvRow> CsvReader::ReadRow() {
  CsvRow row = {++rows_};
  for (bool goes_on = true; goes_on;) {
    const auto groups = cell_->Match(rest_, Pattern::Extent::kStart);
    const std::string_view text =
        groups ? (*groups)[0] : rest_.substr(0, kEvictedAtOnce);
    QCAST_REQUIRE(text.find('\0') == std::string_view::npos, path_,
                  " is not text. Save it as CSV in UTF-8.");
    QCAST_REQUIRE(groups, path_, ": row ", row.number,
                  " has a stray quote. Save the table as CSV again.");
    QCAST_REQUIRE(row.cells.size() < kMaxColumns, path_, ": row ", row.number,
                  " has over ", kMaxColumns,
                  " cells. Save such samples as .npy.");
    std::string& cell =
        row.cells.emplace_back(Trim((*groups)[(*groups)[1].empty() ? 2 : 1]));
    if (!(*groups)[1].empty()) absl::StrReplaceAll({{"\"\"", "\""}}, &cell);
    goes_on = (*groups)[3].starts_with(separator_);
    rest_.remove_prefix(text.size());
  }
  if (const size_t done = file_.size() - rest_.size();
      done - evicted_ > kEvictedAtOnce) {
    Evict(file_.view().substr(evicted_, done - evicted_));
    evicted_ = done;
  }
  return row;
}

absl::StatusOr<std::optional<CsvRow>> CsvReader::Next() {
  while (!rest_.empty()) {
    QCAST_ASSIGN_OR_RETURN(CsvRow row, ReadRow());
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (row.number >= first_row_ && !row.cells.empty() &&
        !row[0].starts_with("# ")) {
      return row;
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<CsvRow>> ReadCsv(const std::string& path) {
  QCAST_ASSIGN_OR_RETURN(CsvReader reader, CsvReader::Open(path));
  std::vector<CsvRow> rows;
  while (true) {
    QCAST_ASSIGN_OR_RETURN(std::optional<CsvRow> row, reader.Next());
    if (!row) return rows;
    rows.push_back(*std::move(row));
  }
}

std::optional<size_t> LabelColumn(const CsvRow& header) {
  for (const char* title : {"label", "class", "target", "category"}) {
    for (size_t column = 0; column < header.cells.size(); ++column) {
      const std::string cell = absl::AsciiStrToLower(header[column]);
      if (cell == title || cell == absl::StrCat(title, "s") ||
          cell == absl::StrCat(title, "_id")) {
        return column;
      }
    }
  }
  return std::nullopt;
}

}  // namespace qcast
