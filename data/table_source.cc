#include "data/table_source.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/list_some.h"
#include "data/csv.h"
#include "data/odd_rows.h"

namespace qcast {
namespace {

constexpr int kMaxHeaderRows = 8;
// Larger whole numbers do not survive a double.
constexpr double kExactLimit = 0x1p53;

// An empty heading is that of pandas' index.
bool NamesRows(const std::string& heading) {
  const std::string lower = absl::AsciiStrToLower(heading);
  return lower.empty() || lower == "id" || lower == "index" ||
         lower == "unnamed: 0";
}

bool HasNumber(const CsvRow& row) {
  return std::ranges::any_of(row.cells, IsNumber);
}

// Whether it is 0, 1, 2 and so on, as pandas heads columns that have no names.
bool IsCounting(const CsvRow& row, const CsvRow& next) {
  const size_t start = row[0].empty() ? 1 : 0;
  for (size_t i = start; i < row.cells.size(); ++i) {
    if (row[i] != absl::StrCat(i - start)) return false;
  }
  const auto has_fraction = [](const std::string& cell) {
    return cell.find_first_of(".,") != std::string::npos;
  };
  return start == 1 || (row.cells.size() > 2 && row.cells != next.cells) ||
         std::ranges::any_of(next.cells, has_fraction);
}

// Finds out from a table's cells whether 1,234 is a fraction.
class DecimalMark {
 public:
  explicit DecimalMark(std::optional<char> given) : mark_(given) {}

  void See(const std::string& cell, int64_t row) {
    if (mark_ || cell.find_first_of(".,") == std::string::npos) return;
    const bool with_point = ParseNumber(cell, '.').has_value();
    if (with_point != ParseNumber(cell, ',').has_value()) {
      mark_ = with_point ? '.' : ',';
    } else if (with_point && !absl::StrContains(doubt_, ',')) {
      doubt_ = cell;
      doubt_row_ = row;
    }
  }

  absl::StatusOr<char> Decide(char separator) const {
    // Semicolons are the sign of a language with decimal commas.
    QCAST_REQUIRE(mark_ || doubt_.empty() ||
                      (separator != ';' && !absl::StrContains(doubt_, ',')),
                  "row ", doubt_row_, " has '", doubt_,
                  "', which may be a fraction or thousands. Give --decimal "
                  "point or --decimal comma.");
    return mark_.value_or('.');
  }

 private:
  std::optional<char> mark_;
  std::string doubt_;
  int64_t doubt_row_ = 0;
};

class Rows final : public Source {
 public:
  Rows(const std::string& path, CsvReader reader, const Destination& to)
      : Source(Kind::kTable, path, to), reader_(std::move(reader)) {}

  // Reads all rows once, to count them and to find the decimal mark.
  absl::Status Scan() {
    QCAST_ASSIGN_OR_RETURN(std::optional<CsvRow> row, FindHeader());
    QCAST_REQUIRE(row, path,
                  " holds no samples. Give a row of numbers for each.");
    first_row_ = row->number;
    width_ = std::max(header_.cells.size(), row->cells.size());
    QCAST_RETURN_IF_ERROR(At(ChooseColumns(), path));
    const bool is_numbered =
        !header_.cells.empty() && NamesRows(header_[0]) && IsNumber((*row)[0]);
    DecimalMark mark(to.format.decimal);
    std::vector<bool> has_number(width_);
    int64_t rows = 0;
    for (; row; ++rows) {
      QCAST_REQUIRE(row->cells.size() <= width_, path, ": row ", row->number,
                    " has ", row->cells.size(), " cells, and the first ",
                    width_, ". Give each row the same columns.");
      QCAST_REQUIRE(!is_numbered || IsNumber((*row)[0]), path, ": row ",
                    row->number, " starts with '", (*row)[0],
                    "', which is no number. Remove rows that are no samples.");
      for (const size_t column : columns_) {
        mark.See((*row)[column], row->number);
        has_number[column] = has_number[column] || IsNumber((*row)[column]);
      }
      QCAST_ASSIGN_OR_RETURN(row, NextRow());
    }
    QCAST_ASSIGN_OR_RETURN(decimal_,
                           At(mark.Decide(reader_.separator()), path));
    // Names, dates and remarks, if there are too many columns with them.
    if (to.format.columns.empty() && !FitsInput()) {
      std::erase_if(columns_, [&](size_t i) { return !has_number[i]; });
    }
    QCAST_RETURN_IF_ERROR(At(OrderColumns(), path));
    QCAST_ASSIGN_OR_RETURN(const OddRows odd, FindOddRows());
    const bool has_numeric_header =
        header_.cells.empty() && odd.StartsWithHeader();
    if (has_numeric_header) {
      notes.push_back(absl::StrCat(
          BaseName(path), ": row ", first_row_++,
          " is unlike all below it, and is taken for a header. If it is a "
          "sample, put headings above it."));
      --rows;
    }
    if (to.format.columns.empty() &&
        (!header_.cells.empty() || columns_.size() < width_)) {
      NoteColumns();
    }
    QCAST_RETURN_IF_ERROR(At(ChooseShape(rows), path));
    size_ = rows / rows_per_sample_;
    NoteMarked(odd, has_numeric_header ? 1 : 0);
    QCAST_ASSIGN_OR_RETURN(reader_, CsvReader::Open(path));
    return absl::OkStatus();
  }

  int64_t size() const override { return size_; }

  absl::StatusOr<Finish> Take(int64_t index) override {
    std::vector<CsvRow> rows;
    for (; position_ < (index + 1) * rows_per_sample_; ++position_) {
      QCAST_ASSIGN_OR_RETURN(std::optional<CsvRow> row, NextRow());
      QCAST_REQUIRE(row, "the file changed while it was read. Run again.");
      if (position_ >= index * rows_per_sample_) {
        rows.push_back(*std::move(row));
      }
    }
    return [this, rows = std::move(rows)] { return Convert(rows); };
  }

 private:
  absl::StatusOr<std::optional<CsvRow>> NextRow() {
    while (true) {
      QCAST_ASSIGN_OR_RETURN(std::optional<CsvRow> row, reader_.Next());
      if (!row) return row;
      // numpy.savetxt parts its numbers with spaces.
      if (row->cells.size() == 1 && to.input.num_elements() > 1) {
        const std::string line = std::move(row->cells[0]);
        row->cells = absl::StrSplit(line, ' ', absl::SkipEmpty());
      }
      // Tables that were joined repeat their header.
      if (row->number >= first_row_ &&
          (row->cells != header_.cells || HasNumber(header_))) {
        return row;
      }
    }
  }

  // Returns the first row of the samples.
  absl::StatusOr<std::optional<CsvRow>> FindHeader() {
    QCAST_ASSIGN_OR_RETURN(std::optional<CsvRow> row, NextRow());
    // Units or a second line of headings may follow the first.
    for (int i = 0; row && !HasNumber(*row) && i < kMaxHeaderRows; ++i) {
      if (row->cells.size() > header_.cells.size()) {
        header_ = *row;
      } else {
        notes.push_back(absl::StrCat(BaseName(path), ": row ", row->number,
                                     " has no number, and is taken for part "
                                     "of the header."));
      }
      QCAST_ASSIGN_OR_RETURN(row, NextRow());
    }
    if (!row || !header_.cells.empty()) return row;
    QCAST_ASSIGN_OR_RETURN(std::optional<CsvRow> next, NextRow());
    const std::optional<size_t> label = LabelColumn(*row);
    const bool is_named = (!(*row)[0].empty() && NamesRows((*row)[0])) ||
                          (label && next && IsNumber((*next)[*label]));
    if (!next || (!is_named && !IsCounting(*row, *next))) {
      QCAST_ASSIGN_OR_RETURN(reader_, CsvReader::Open(path));
      return NextRow();
    }
    if (!is_named) {
      notes.push_back(absl::StrCat(
          BaseName(path), ": row ", row->number,
          " counts from 0, and is taken for a header. If it is a sample, put "
          "headings above it."));
    }
    header_ = *std::move(row);
    return next;
  }

  absl::Status AddColumns(const std::string& name) {
    const auto& headings = header_.cells;
    const auto heading =
        std::ranges::find_if(headings, [&](const std::string& cell) {
          return absl::EqualsIgnoreCase(cell, name);
        });
    if (heading != headings.end() && !IsNumber(name)) {
      columns_.push_back(heading - headings.begin());
      return absl::OkStatus();
    }
    const size_t dash = name.find('-');
    size_t first = 0;
    size_t last = 0;
    QCAST_REQUIRE(absl::SimpleAtoi(name.substr(0, dash), &first) &&
                      absl::SimpleAtoi(name.substr(dash + 1), &last) &&
                      first >= 1 && first <= last && last <= width_,
                  "it has no column '", name,
                  "'. Give --columns headings, or numbers from 1 to ", width_,
                  ".");
    for (size_t i = first; i <= last; ++i) columns_.push_back(i - 1);
    return absl::OkStatus();
  }

  // By default all but those headed as the rows' names or classes.
  absl::Status ChooseColumns() {
    for (const std::string& name : to.format.columns) {
      QCAST_RETURN_IF_ERROR(AddColumns(name));
    }
    if (!columns_.empty()) return absl::OkStatus();
    const std::optional<size_t> label = LabelColumn(header_);
    for (size_t i = 0; i < width_; ++i) {
      const bool names_rows = i < header_.cells.size() &&
                              NamesRows(header_[i]) &&
                              (i == 0 || !header_[i].empty());
      if (i != label && !names_rows) columns_.push_back(i);
    }
    return absl::OkStatus();
  }

  // A model has no names for its features, so nothing can check their order.
  void NoteColumns() {
    constexpr size_t kMostNamed = 12;
    std::vector<std::string> names;
    for (const size_t i : columns_) {
      if (names.size() == kMostNamed) names.back() = "...";
      if (names.size() >= kMostNamed && i != columns_.back()) continue;
      names.push_back(header_[i].empty() ? absl::StrCat(i + 1) : header_[i]);
    }
    notes.push_back(absl::StrCat(
        BaseName(path), ": input '", to.input.name, "' gets the columns ",
        absl::StrJoin(names, ", "),
        ", in that order. Confirm or change that with --columns."));
  }

  // Tables for one input are joined by their headings, in the first one's
  // order.
  absl::Status OrderColumns() {
    std::map<std::string, size_t> places;
    std::vector<std::string> own;
    for (const size_t i : columns_) {
      own.push_back(absl::AsciiStrToLower(header_[i]));
      places[own.back()] = i;
    }
    std::vector<std::string>& wanted = to.scaling.columns;
    if (places.size() != own.size() || places.contains("")) {
      return absl::OkStatus();
    }
    if (wanted.empty()) wanted = own;
    if (std::ranges::is_permutation(own, wanted)) {
      for (size_t i = 0; i < own.size(); ++i) columns_[i] = places[wanted[i]];
      return absl::OkStatus();
    }
    QCAST_REQUIRE(!to.format.columns.empty(), "it has the columns ",
                  ListSome(own), ", and the table before it ", ListSome(wanted),
                  ". Give both the same headings, or choose --columns.");
    return absl::OkStatus();
  }

  // Reads all rows again, now that their numbers are known.
  absl::StatusOr<OddRows> FindOddRows() {
    if (!to.is_scaled()) return OddRows();  // Any number may be an id.
    QCAST_ASSIGN_OR_RETURN(reader_, CsvReader::Open(path));
    OddRows odd;
    OddRows::Row values(columns_.size());
    while (true) {
      QCAST_ASSIGN_OR_RETURN(const std::optional<CsvRow> row, NextRow());
      if (!row) return odd;
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = ParseNumber((*row)[columns_[i]], decimal_);
      }
      odd.Add(values);
    }
  }

  // The first `skipped` of the rows that `odd` has seen are no samples.
  void NoteMarked(const OddRows& odd, int skipped) {
    std::set<int64_t> samples;
    const std::vector<OddRows::Marked> marked = odd.FindMarked();
    for (const OddRows::Marked& cells : marked) {
      for (const int64_t row : cells.rows) {
        if (row >= skipped) samples.insert((row - skipped) / rows_per_sample_);
      }
    }
    if (samples.empty()) return;
    incomplete.assign(samples.begin(), samples.end());
    notes.push_back(absl::StrCat(
        BaseName(path), ": ", samples.size(), " of ", size_,
        " samples have a mark for a missing value, such as ", marked[0].marker,
        " in column ", columns_[marked[0].column] + 1,
        ". They count in no range and in no figure."));
  }

  // The first axis from which on a row fills the input; -1 if there is none.
  int AxisOfRow() const {
    const Tensor& input = to.input;
    for (int axis = 0; axis < input.rank() && input.num_elements() > 0;
         ++axis) {
      if (NumElements(input.shape, axis) == std::ssize(columns_)) return axis;
    }
    return -1;
  }

  bool RowIsSample() const {
    return !columns_.empty() &&
           FitShape({static_cast<int>(columns_.size())}, to.input);
  }
  bool FitsInput() const { return RowIsSample() || AxisOfRow() >= 0; }

  // A row holds a whole sample, or some of its last axes.
  absl::Status ChooseShape(int64_t rows) {
    const Tensor& input = to.input;
    QCAST_REQUIRE(FitsInput(), "its ", columns_.size(),
                  " columns of values do not fit input '", input.name,
                  "' of shape ", ToString(input.open_shape()),
                  ". Give each sample a row, and choose among the columns "
                  "with --columns.");
    shape_ = {static_cast<int>(columns_.size())};
    if (RowIsSample()) return absl::OkStatus();
    shape_ = input.shape;
    rows_per_sample_ = NumElements(shape_, 0, AxisOfRow());
    QCAST_REQUIRE(rows % rows_per_sample_ == 0, "it has ", rows,
                  " rows, and input '", input.name, "' takes ",
                  rows_per_sample_, " at a time. Remove the last ",
                  rows % rows_per_sample_, ".");
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Convert(const std::vector<CsvRow>& rows) const {
    const bool takes_ids = to.input.type == ElementType::INT64;
    std::vector<double> values;
    for (const CsvRow& row : rows) {
      for (const size_t column : columns_) {
        const std::string& cell = row[column];
        const std::optional<double> value = ParseNumber(cell, decimal_);
        QCAST_REQUIRE(value, "row ", row.number, ", column ", column + 1,
                      cell.empty() ? " is empty" : " has '" + cell + "'",
                      ". Put a plain number with a decimal ",
                      decimal_ == '.' ? "point" : "comma",
                      " there, or choose other --columns.");
        QCAST_REQUIRE(!takes_ids || std::abs(*value) < kExactLimit, "row ",
                      row.number, " has '", cell,
                      "', which is too large for a table. Save it as .npy.");
        values.push_back(*value);
      }
    }
    return AdaptToInput(
        MakeConstant("", ElementType::FLOAT64, shape_, std::move(values)),
        to.input, to.scaling.normalization);
  }

  CsvReader reader_;
  CsvRow header_;  // May be empty.
  int64_t first_row_ = 0;
  size_t width_ = 0;
  std::vector<size_t> columns_;
  char decimal_ = '.';
  Shape shape_;
  int64_t rows_per_sample_ = 1;
  int64_t size_ = 0;
  int64_t position_ = 0;  // In rows of samples.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> TableSource(const std::string& path,
                                                    const Destination& to) {
  QCAST_ASSIGN_OR_RETURN(CsvReader reader, CsvReader::Open(path));
  auto table = std::make_unique<Rows>(path, std::move(reader), to);
  QCAST_RETURN_IF_ERROR(table->Scan());
  return table;
}

}  // namespace qcast
