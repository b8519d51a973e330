// Rounds dense layers so that, from the inputs that the rounded model gives
// them, they compute what they did in the float model. That is GPTQ, after a
// least-squares change that undoes part of the errors of earlier layers.

#ifndef QCAST_IMPROVE_ROUND_ROUND_MATRIX_H_
#define QCAST_IMPROVE_ROUND_ROUND_MATRIX_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "improve/balance/balance.h"
#include "improve/round/error_feedback.h"

namespace qcast {

// A tensor's rows in both models.
struct RowPairs {
  Rows exact;
  Rows rounded;
};

struct LayerRows {
  RowPairs inputs;
  // What the layer's result is added to, whose errors it can undo too. May be
  // empty.
  RowPairs residuals;
};

// For all the matrices that read one tensor.
class MatrixRounder {
 public:
  struct Options {
    // What a table's lookups add to the energy of each column; else empty.
    std::span<const float> lookups;
    // That pays only on samples like those that the model will get.
    bool undoes_drift = true;
    int threads = 0;
  };

  // With residuals there is only one matrix.
  MatrixRounder(const LayerRows& rows, const Options& options);

  // A float constant on its grid, which has the form of the planned type.
  absl::StatusOr<Tensor> Round(const PlannedMatrix& matrix) const;

  // The same without feedback, from the importance of the columns alone.
  absl::StatusOr<Tensor> RoundToNearest(const PlannedMatrix& matrix) const;

 private:
  // A wide matrix is rounded in several, which bounds memory and time.
  struct Part {
    int64_t first;
    int64_t size;
    ErrorFeedback feedback;
    // The products of the rounded inputs with their errors, and with those of
    // the residuals. Empty if there are none.
    std::vector<float> drift;
    std::vector<float> residual_drift;
  };

  void UndoDrift(int64_t first_row, std::span<float> weights) const;

  int64_t columns_;
  int threads_;
  std::vector<Part> parts_;
  std::vector<float> importance_;
};

// The weights at their nearest codes, as a float constant on that grid.
absl::StatusOr<Tensor> RoundToGrid(const Tensor& weights,
                                   const UniformType& type, int threads);

// The sum of squares by which the layer's result, with those weights, differs
// from the float model's.
double OutputError(const Tensor& exact, const Tensor& rounded,
                   const LayerRows& rows, int threads);

}  // namespace qcast

#endif  // QCAST_IMPROVE_ROUND_ROUND_MATRIX_H_
