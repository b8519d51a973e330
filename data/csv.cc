#include "data/csv.h"

#include <csv.h>

#include <algorithm>
#include <deque>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/os/large.h"
#include "base/text.h"
#include "data/spelled_number.h"

namespace qcast {
namespace {

constexpr size_t kParsedAtOnce = 16 << 10;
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

}  // namespace

class CsvReader::Parser {
 public:
  Parser(std::string path, Buffer file, char separator)
      : path_(std::move(path)), file_(std::move(file)), rest_(file_.view()) {
    if (rest_.starts_with("\uFEFF")) rest_.remove_prefix(3);
    csv_init(&parser_, CSV_STRICT_FINI | CSV_STRICT | CSV_REPALL_NL);
    csv_set_delim(&parser_, separator);
    csv_set_space_func(&parser_,
                       [](unsigned char c) { return c == ' ' ? 1 : 0; });
  }
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser() { csv_free(&parser_); }

  char separator() const { return static_cast<char>(parser_.delim_char); }

  absl::StatusOr<std::optional<CsvRow>> Next() {
    while (rows_.empty() && status_.ok() && !has_ended_) status_ = Advance();
    if (rows_.empty()) {
      QCAST_RETURN_IF_ERROR(status_);
      return std::nullopt;
    }
    CsvRow row = std::move(rows_.front());
    rows_.pop_front();
    return row;
  }

  // The first rows, up to any fault.
  std::vector<CsvRow> Head() {
    std::vector<CsvRow> rows;
    for (size_t cells = 0;
         rows.size() < kTellingRows && cells < kTellingCells;) {
      std::optional<CsvRow> row = Next().value_or(std::nullopt);
      if (!row) break;
      cells += row->cells.size();
      rows.push_back(*std::move(row));
    }
    return rows;
  }

 private:
  absl::Status Advance() {
    const std::string_view part = rest_.substr(0, kParsedAtOnce);
    rest_.remove_prefix(part.size());
    has_ended_ = rest_.empty();
    QCAST_REQUIRE(part.find('\0') == std::string_view::npos, path_,
                  " is not text. Save it as CSV in UTF-8.");
    QCAST_REQUIRE(
        csv_parse(&parser_, part.data(), part.size(), AddCell, EndRow, this) ==
                part.size() &&
            (!has_ended_ || csv_fini(&parser_, AddCell, EndRow, this) == 0),
        path_, ": row ", row_.number,
        " has a stray quote. Save the table as CSV again.");
    QCAST_REQUIRE(row_.cells.size() <= kMaxColumns, path_, ": row ",
                  row_.number, " has over ", kMaxColumns,
                  " cells. Save such samples as .npy.");
    Evict(part);
    return absl::OkStatus();
  }

  static void AddCell(void* text, size_t size, void* parser) {
    static_cast<Parser*>(parser)->row_.cells.emplace_back(
        Trim({static_cast<char*>(text), size}));
  }

  static void EndRow(int terminator, void* parser) {
    Parser& self = *static_cast<Parser*>(parser);
    std::vector<std::string>& cells = self.row_.cells;
    const bool follows_return =
        std::exchange(self.has_returned_, terminator == '\r');
    if (follows_return && terminator == '\n' && cells.empty()) return;
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    CsvRow row = std::exchange(self.row_, {self.row_.number + 1});
    if (!row.cells.empty() && !row[0].starts_with("# ")) {
      self.rows_.push_back(std::move(row));
    }
  }

  std::string path_;
  Buffer file_;
  std::string_view rest_;
  csv_parser parser_{};
  CsvRow row_ = {1};
  std::deque<CsvRow> rows_;
  absl::Status status_;  // Of the text after `rows_`.
  bool has_returned_ = false;
  bool has_ended_ = false;
};

const std::string& CsvRow::operator[](size_t column) const {
  static const auto* const empty = new std::string;
  return column < cells.size() ? cells[column] : *empty;
}

CsvReader::CsvReader(std::unique_ptr<Parser> parser, int64_t first_row)
    : parser_(std::move(parser)), first_row_(first_row) {}
CsvReader::CsvReader(CsvReader&& other) noexcept = default;
CsvReader& CsvReader::operator=(CsvReader&& other) noexcept = default;
CsvReader::~CsvReader() = default;

absl::StatusOr<CsvReader> CsvReader::Open(const std::string& path) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, ReadText(path));
  // The separator that gives the most rows of one width. A comma loses a tie,
  // since it may be part of a number.
  char separator = ',';
  int best = 0;
  int64_t first_row = 0;
  for (const char candidate : {'\t', ';', '|', ','}) {
    const std::vector<CsvRow> head = Parser(path, file, candidate).Head();
    if (const int count = UsualWidth(head).second; count > best) {
      separator = candidate;
      best = count;
      first_row = FirstRow(head);
    }
  }
  return CsvReader(std::make_unique<Parser>(path, file, separator), first_row);
}

char CsvReader::separator() const { return parser_->separator(); }

absl::StatusOr<std::optional<CsvRow>> CsvReader::Next() {
  while (true) {
    QCAST_ASSIGN_OR_RETURN(std::optional<CsvRow> row, parser_->Next());
    if (!row || row->number >= first_row_) return row;
  }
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
