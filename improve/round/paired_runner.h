// Runs the float model and the rounded one side by side, from layer to layer.

#ifndef QCAST_IMPROVE_ROUND_PAIRED_RUNNER_H_
#define QCAST_IMPROVE_ROUND_PAIRED_RUNNER_H_

#include <vector>

#include "improve/layerwise_runner.h"
#include "improve/round/round_matrix.h"
#include "ir/edit.h"

namespace qcast {

// Of the dense layer at that index.
ConstantKey MatrixKey(const Subgraph& graph, int layer);

class PairedRunner {
 public:
  // The first samples only judge.
  PairedRunner(const Program& program, const std::vector<Sample>& samples,
               int threads);

  void Replace(const Tensor& weights, const Tensor& rounded) {
    rounded_.Replace(weights, rounded);
  }

  // False if the layers read nothing there.
  absl::StatusOr<bool> RunTo(const Stop& stop);

  // At that stop, of the samples that do not judge.
  const LayerRows& rows() const { return fit_; }

  // With feedback, if that does better on the samples that judge.
  absl::StatusOr<Tensor> Choose(const MatrixRounder& rounder,
                                const PlannedMatrix& matrix);

  size_t held_out() const { return held_out_; }
  const std::vector<double>& gains_db() const { return gains_db_; }

 private:
  void Split(TensorId id, int64_t columns, RowPairs LayerRows::* part);

  const Subgraph& graph_;
  Uses uses_;
  int threads_;
  size_t held_out_;
  LayerwiseRunner exact_;
  LayerwiseRunner rounded_;
  LayerRows fit_;
  LayerRows judged_;
  std::vector<double> gains_db_;
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_ROUND_PAIRED_RUNNER_H_
