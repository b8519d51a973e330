#include "data/labels.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <numeric>
#include <set>
#include <span>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "data/csv.h"
#include "data/file_index.h"
#include "data/file_source.h"
#include "ir/convert.h"

namespace qcast {
namespace {

namespace fs = std::filesystem;

// A table with more columns holds the samples themselves.
constexpr size_t kMaxFileColumn = 64;

bool IsWholeNumber(double value) {
  return std::abs(value) < 1e9 && value == std::floor(value);
}

// A spreadsheet may have written 7 as 7.0 or 7,00.
std::optional<int64_t> ClassNumber(const std::string& text) {
  const std::optional<double> point = ParseNumber(text, '.');
  const std::optional<double> comma = ParseNumber(text, ',');
  // Of 1,000, the reading that keeps the classes few.
  const std::optional<double> value =
      point && comma && IsWholeNumber(std::min(*point, *comma))
          ? std::min(*point, *comma)
          : (point ? point : comma);
  if (!value || !IsWholeNumber(*value)) return std::nullopt;
  return static_cast<int64_t>(*value);
}

bool IsClassNumber(const std::string& text) {
  return ClassNumber(text).has_value();
}

// `classes` has all that there are, whether or not a sample is of them.
absl::StatusOr<Labels> Numbered(const std::vector<std::string>& names,
                                const std::set<std::string>& classes) {
  const auto name = std::ranges::find_if_not(classes, IsClassNumber);
  const bool are_numbers = name == classes.end();
  QCAST_REQUIRE(
      are_numbers || 2 * std::ranges::count_if(classes, IsClassNumber) <
                         std::ssize(classes),
      "the class '", *name, "' is no number, and most are. Number them all.");
  std::map<std::string, int64_t> numbers;
  for (const std::string& text : classes) {
    numbers.emplace(text,
                    are_numbers ? *ClassNumber(text) : std::ssize(numbers));
  }
  Labels labels = {.names = are_numbers ? 0 : std::ssize(classes)};
  for (const std::string& text : names) labels.classes.push_back(numbers[text]);
  return labels;
}

absl::StatusOr<Labels> FromArray(const std::string& path,
                                 const NamedArrays& named) {
  QCAST_ASSIGN_OR_RETURN(std::vector<NpyReader> arrays,
                         OpenArrays(path, named));
  QCAST_ASSIGN_OR_RETURN(Tensor table, At(arrays[0].ReadAll(), path));
  QCAST_ASSIGN_OR_RETURN(table, ToFloat32(table));
  const absl::Status wrong = Invalid(path,
                                     ": these are not labels. Give one array "
                                     "of class numbers, one for each sample.");
  if (arrays.size() != 1 || table.rank() == 0 || table.rank() > 2 ||
      table.num_elements() == 0) {
    return wrong;
  }
  const int64_t width = NumElements(table.shape, 1);
  std::vector<int64_t> labels;
  for (int64_t row = 0; row < table.shape[0]; ++row) {
    const std::span<const float> values =
        table.values<float>().subspan(row * width, width);
    const bool is_one_hot =
        std::ranges::min(values) >= 0 &&
        std::abs(std::reduce(values.begin(), values.end()) - 1) < 0.01F;
    if (width == 1 ? !IsWholeNumber(values[0]) : !is_one_hot) return wrong;
    labels.push_back(width == 1
                         ? static_cast<int64_t>(values[0])
                         : std::ranges::max_element(values) - values.begin());
  }
  return Labels{labels};
}

// The rows of a table, by the file that one of its columns names.
FileIndex FileColumn(const std::vector<CsvRow>& rows, size_t column) {
  std::vector<std::string> names;
  for (const CsvRow& row : rows) names.push_back(row[column]);
  return FileIndex(names);
}

// Lists such as ImageNet's have a space between the file and its class.
void SplitAtSpaces(std::vector<CsvRow>& rows) {
  if (!std::ranges::all_of(rows, [](const CsvRow& row) {
        const size_t space = row[0].rfind(' ');
        return row.cells.size() == 1 && space != std::string::npos &&
               IsClassNumber(row[0].substr(space + 1)) &&
               fs::path(row[0].substr(0, space)).has_extension();
      })) {
    return;
  }
  for (CsvRow& row : rows) {
    const size_t space = row[0].rfind(' ');
    row.cells = {row[0].substr(0, space), row[0].substr(space + 1)};
  }
}

// Whether the first row is unlike the others, which name samples and repeat
// their classes.
bool HasHeader(const std::vector<CsvRow>& rows, size_t label,
               std::optional<size_t> files,
               const std::vector<std::string>& samples) {
  const std::string& first = rows[0][label];
  if (IsClassNumber(first) ||
      std::ranges::count(rows, first,
                         [&](const CsvRow& row) { return row[label]; }) > 1) {
    return false;
  }
  if (!files) return rows.size() == samples.size() + 1;
  const FileIndex column = FileColumn({rows[0]}, *files);
  return !fs::path(rows[0][*files]).has_extension() &&
         std::ranges::all_of(samples, [&](const std::string& sample) {
           return column.Find(sample).empty();
         });
}

// Rows for an array's samples go in order, unless their first column numbers
// them.
absl::Status SortByNumber(std::vector<CsvRow>& rows, const std::string& path,
                          const std::string& first_sample) {
  const auto number = [](const CsvRow& row) {
    int64_t value = 0;
    return absl::SimpleAtoi(row[0], &value) ? value : -1;
  };
  std::set<int64_t> numbers;
  for (const CsvRow& row : rows) numbers.insert(number(row));
  const std::string data(absl::StripPrefix(first_sample, "sample 0 of "));
  std::error_code ignored;
  if (numbers.size() != rows.size() ||
      std::ranges::is_sorted(rows, {}, number) ||
      (*numbers.begin() != 0 && *numbers.begin() != 1) ||
      *numbers.rbegin() - *numbers.begin() != std::ssize(rows) - 1 ||
      fs::equivalent(data, path, ignored)) {
    return absl::OkStatus();
  }
  QCAST_REQUIRE(KindOf(data) != FileKind::kTable, path,
                " numbers its rows out of order, so they may or may not go "
                "with those of ",
                data, ". Put them into the data's order, without the numbers.");
  std::ranges::sort(rows, {}, number);
  return absl::OkStatus();
}

// What lies above a header that names the label, and copies of it below.
void DropTitlesAndRepeatedHeaders(std::vector<CsvRow>& rows) {
  constexpr int kMostTitleRows = 8;
  const auto end =
      rows.begin() + std::min<int64_t>(kMostTitleRows, std::ssize(rows));
  auto header = std::find_if(rows.begin(), end, LabelColumn);
  // Below other rows, it may be a class that is called "target".
  if (header == end || (header != rows.begin() &&
                        (header + 1 == rows.end() ||
                         !IsClassNumber(header[1][*LabelColumn(*header)])))) {
    return;
  }
  rows.erase(rows.begin(), header);
  if (rows[0].cells.size() == 1) return;
  rows.erase(std::remove_if(
                 rows.begin() + 1, rows.end(),
                 [&](const CsvRow& row) { return row.cells == rows[0].cells; }),
             rows.end());
}

absl::StatusOr<Labels> FromTable(const std::string& path,
                                 const std::vector<std::string>& samples) {
  QCAST_ASSIGN_OR_RETURN(std::vector<CsvRow> rows, ReadCsv(path));
  QCAST_REQUIRE(!rows.empty(), path, " is empty. Give rows of FILE,CLASS.");
  SplitAtSpaces(rows);
  DropTitlesAndRepeatedHeaders(rows);
  size_t width = 0;
  for (const CsvRow& row : rows) width = std::max(width, row.cells.size());
  std::optional<size_t> files;
  for (size_t column = 0;
       width > 1 && column < std::min(width, kMaxFileColumn) && !files;
       ++column) {
    if (!FileColumn(rows, column).Find(samples[0]).empty()) files = column;
  }
  std::error_code ignored;
  QCAST_REQUIRE(files || width == 1 || !fs::exists(samples[0], ignored), path,
                " has no row for ", samples[0], ". Give rows of FILE,CLASS.");
  const std::optional<size_t> titled = LabelColumn(rows[0]);
  QCAST_REQUIRE(titled || width <= 2, path, " has ", width,
                " columns. Head the one with the classes 'label'.");
  const size_t label = titled.value_or(width - 1 - files.value_or(0));
  for (CsvRow& row : rows) {
    QCAST_REQUIRE(!row[label].empty(), path, ": row ", row.number,
                  " has no class. Give each row one.");
    row.cells[label] = Composed(row[label]);
  }
  // pandas saves shuffled rows with their old numbers, under no heading.
  const bool has_numbers = !files && label > 0 && !rows[0][0].empty();
  if (titled || HasHeader(rows, label, files, samples)) {
    rows.erase(rows.begin());
  }
  if (has_numbers) QCAST_RETURN_IF_ERROR(SortByNumber(rows, path, samples[0]));
  std::vector<std::string> names;
  names.reserve(rows.size());
  for (const CsvRow& row : rows) names.push_back(row[label]);
  const std::set<std::string> classes(names.begin(), names.end());
  if (!files) return At(Numbered(names, classes), path);
  names.clear();
  const FileIndex column = FileColumn(rows, *files);
  for (const std::string& sample : samples) {
    std::set<std::string> found;
    for (const size_t row : column.Find(sample)) found.insert(rows[row][label]);
    QCAST_REQUIRE(found.size() == 1, path, " has ",
                  found.empty() ? "no row" : "rows that disagree", " for ",
                  sample, ". Give each file one row.");
    names.push_back(*found.begin());
  }
  return At(Numbered(names, classes), path);
}

absl::StatusOr<Labels> FromFolders(const std::string& path,
                                   const std::vector<std::string>& samples) {
  std::error_code error;
  std::set<std::string> classes;
  for (fs::directory_iterator entry(path, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (entry->is_directory(error) && !name.starts_with('.') &&
        !name.starts_with("__")) {
      classes.insert(name);
    }
  }
  const fs::path root = fs::absolute(path, error).lexically_normal();
  std::vector<std::string> names;
  for (const std::string& sample : samples) {
    const fs::path inner =
        fs::absolute(sample, error).lexically_normal().lexically_relative(root);
    QCAST_REQUIRE(!inner.empty() && classes.contains(*inner.begin()), sample,
                  " is not in a subfolder of ", path,
                  ". Put each sample into the folder of its class.");
    names.push_back(*inner.begin());
  }
  return At(Numbered(names, classes), path);
}

}  // namespace

absl::StatusOr<Labels> LoadLabels(const std::string& path,
                                  const std::vector<std::string>& samples,
                                  const NamedArrays& arrays) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    return FromFolders(path, samples);
  }
  const bool is_table = KindOf(path) == FileKind::kTable;
  QCAST_ASSIGN_OR_RETURN(Labels labels, is_table ? FromTable(path, samples)
                                                 : FromArray(path, arrays));
  QCAST_REQUIRE(labels.classes.size() == samples.size(), path, " has ",
                labels.classes.size(), " labels, and the data has ",
                samples.size(), " samples. Give one label for each sample.");
  return labels;
}

}  // namespace qcast
