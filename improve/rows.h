// The rows that a dense layer reads, over several samples.

#ifndef QCAST_IMPROVE_ROWS_H_
#define QCAST_IMPROVE_ROWS_H_

#include <span>
#include <vector>

#include "kernels/array.h"

namespace qcast {

using Rows = std::vector<std::span<const float>>;

// They point into the arrays.
Rows SplitRows(std::span<const Array> samples, int64_t columns);

// By row: a factor of at most one that keeps it from outweighing all others. A
// language model's first token is often a thousand times as large as the rest.
// Zero for a row that is not finite.
std::vector<float> DampingFactors(const Rows& rows);

// A matrix of the rows times their factors.
std::vector<float> ScaledRows(std::span<const std::span<const float>> rows,
                              std::span<const float> factors);

float Median(std::vector<float> values);

}  // namespace qcast

#endif  // QCAST_IMPROVE_ROWS_H_
