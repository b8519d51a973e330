// Rounds weights one column after another, and makes up for each rounding error
// in the columns that are left. This is the method of GPTQ (Frantar et al.,
// 2022), with a Cholesky factor in place of the inverse.

#ifndef QCAST_IMPROVE_GPTQ_ERROR_FEEDBACK_H_
#define QCAST_IMPROVE_GPTQ_ERROR_FEEDBACK_H_

#include <cstdint>
#include <span>
#include <vector>

namespace qcast {

// The values that weights may take.
struct CodeGrid {
  // The weights have a row of `outputs` values for each column.
  void RoundToNearest(std::span<float> weights, int64_t outputs) const;

  float lowest_code;
  float highest_code;
  std::vector<float> scales;  // By block, then by output.
  int64_t block = INT64_MAX;  // So many columns share a scale.
  int64_t first_column = 0;   // Where those that are rounded start.
};

// For one block of columns. Matrices have a row for each column of the layer,
// and a column for each output.
class ErrorFeedback {
 public:
  // An error e costs e' H e. If H is not positive definite, this rounds to
  // nearest.
  ErrorFeedback(std::vector<float> hessian, int64_t size);

  // Moves weights onto the grid. Returns each output's cost.
  std::vector<float> Round(std::span<float> weights,
                           const CodeGrid& grid) const;

  // Multiplies by the inverse of H.
  void Solve(std::span<float> matrix) const;

 private:
  int64_t size_;
  std::vector<int64_t> order_;  // The columns, from the smallest up.
  std::vector<float> factor_;   // U with U' U = H in that order, row-major.
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_GPTQ_ERROR_FEEDBACK_H_
