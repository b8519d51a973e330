// Rows of a table that hold numbers, and yet no measurements.

#ifndef QCAST_DATA_ODD_ROWS_H_
#define QCAST_DATA_ODD_ROWS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "quant/range.h"

namespace qcast {

// It sees each row in turn, and keeps little of them.
class OddRows {
 public:
  // Nothing for a cell that is no number.
  using Row = std::vector<std::optional<double>>;

  // Cells such as -999, which stand for a missing value.
  struct Marked {
    size_t column;
    double marker;
    std::vector<int64_t> rows;  // From 0.
  };

  void Add(const Row& row);

  // Whether the first row names the columns by numbers, such as wavelengths,
  // years or sensors.
  bool StartsWithHeader() const;

  // Those that lie far from all else in their column, in up to a quarter of the
  // rows.
  std::vector<Marked> FindMarked() const;

 private:
  struct Column {
    Range values;  // Of the rows after the first, without the markers.
    std::map<double, std::vector<int64_t>> markers;
  };

  Row first_;
  std::vector<Column> columns_;
  int64_t count_ = 0;
  bool others_count_too_ = false;
  bool others_have_fractions_ = false;
};

}  // namespace qcast

#endif  // QCAST_DATA_ODD_ROWS_H_
