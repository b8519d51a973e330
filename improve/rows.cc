#include "improve/rows.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace qcast {

Rows SplitRows(std::span<const Array> samples, int64_t columns) {
  Rows rows;
  for (const Array& sample : samples) {
    const std::span<const float> values = sample.floats();
    for (int64_t i = 0; i + columns <= std::ssize(values); i += columns) {
      rows.push_back(values.subspan(i, columns));
    }
  }
  return rows;
}

std::vector<float> DampingFactors(const Rows& rows) {
  constexpr float kMostTimesMedian = 4;
  std::vector<float> norms;
  std::vector<float> usable;
  for (const std::span<const float> row : rows) {
    const float* values = row.data();
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < row.size(); ++i) sum += values[i] * values[i];
    norms.push_back(std::sqrt(sum));
    if (std::isnormal(sum)) usable.push_back(norms.back());
  }
  const float cap = kMostTimesMedian * Median(std::move(usable));
  for (float& norm : norms) {
    norm = !std::isfinite(norm) ? 0 : norm > cap ? cap / norm : 1;
  }
  return norms;
}

std::vector<float> ScaledRows(std::span<const std::span<const float>> rows,
                              std::span<const float> factors) {
  const size_t columns = rows.empty() ? 0 : rows[0].size();
  std::vector<float> matrix(rows.size() * columns);
  for (size_t r = 0; r < rows.size(); ++r) {
    if (factors[r] == 0) continue;
    const float factor = factors[r];
    const float* from = rows[r].data();
    float* to = &matrix[r * columns];
#pragma omp simd
    for (size_t i = 0; i < columns; ++i) to[i] = factor * from[i];
  }
  return matrix;
}

float Median(std::vector<float> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace qcast
