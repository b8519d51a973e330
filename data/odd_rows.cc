#include "data/odd_rows.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace qcast {
namespace {

// Fewer rows do not show what is usual in a column.
constexpr int64_t kLeastRows = 8;

// What instruments and statistics programs write for a missing value.
bool IsMarker(double value) {
  for (const double nines : {999.0, 999.9, 9999.0, 99999.0, 999999.0}) {
    if (std::abs(value) == nines) return true;
  }
  return value == -99 || value == -99.9 || value == -999.25 || value == -32768;
}

bool IsWhole(const std::optional<double>& value) {
  return value && *value == std::floor(*value);
}

// Whether its numbers are whole, and rise or fall from each to the next.
bool Counts(const OddRows::Row& row) {
  return std::ranges::all_of(row, IsWhole) &&
         (std::ranges::adjacent_find(row, std::greater_equal()) == row.end() ||
          std::ranges::adjacent_find(row, std::less_equal()) == row.end());
}

// Whether it would more than double the span of the values.
bool LiesFar(double value, const Range& values) {
  const double span = double{values.max} - values.min;
  return !values.empty() &&
         (value < values.min - span || value > values.max + span);
}

}  // namespace

void OddRows::Add(const Row& row) {
  columns_.resize(row.size());
  if (count_ == 0) first_ = row;
  others_count_too_ = others_count_too_ || (count_ > 0 && Counts(row));
  for (size_t i = 0; i < row.size(); ++i) {
    if (!row[i]) continue;
    Column& column = columns_[i];
    if (IsMarker(*row[i])) {
      column.markers[*row[i]].push_back(count_);
    } else if (count_ > 0) {
      const auto value = static_cast<float>(*row[i]);
      column.values = column.values.Union({value, value});
      others_have_fractions_ = others_have_fractions_ || !IsWhole(row[i]);
    }
  }
  ++count_;
}

bool OddRows::StartsWithHeader() const {
  const std::set headings(first_.begin(), first_.end());
  if (count_ <= kLeastRows || headings.size() != first_.size() ||
      headings.size() < 2 || headings.contains(std::nullopt)) {
    return false;
  }
  // Among whole numbers, a row of five counts by chance once in 60 times.
  const size_t least_width = others_have_fractions_ ? 3 : 5;
  if (first_.size() >= least_width && Counts(first_) && !others_count_too_) {
    return true;
  }
  size_t far = 0;
  for (size_t i = 0; i < first_.size(); ++i) {
    far += LiesFar(*first_[i], columns_[i].values) ? 1 : 0;
  }
  return 2 * far > first_.size();
}

std::vector<OddRows::Marked> OddRows::FindMarked() const {
  std::vector<Marked> found;
  for (size_t i = 0; i < columns_.size() && count_ >= kLeastRows; ++i) {
    for (const auto& [marker, rows] : columns_[i].markers) {
      if (LiesFar(marker, columns_[i].values) &&
          4 * std::ssize(rows) <= count_) {
        found.push_back({i, marker, rows});
      }
    }
  }
  return found;
}

}  // namespace qcast
