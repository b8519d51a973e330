// Runs all samples through a float model together, a part of the graph at a
// time, so that a layer's weights can be chosen from its inputs before it runs.

#ifndef QCAST_IMPROVE_LAYERWISE_RUNNER_H_
#define QCAST_IMPROVE_LAYERWISE_RUNNER_H_

#include <functional>
#include <memory>
#include <vector>

#include "data/lockstep.h"

namespace qcast {

// The dense layers that read one tensor, in rows of one length.
struct Stop {
  TensorId input = kNoTensor;
  int64_t columns = 0;
  std::vector<int> layers;  // Indices of operators, in order.
};

// In the order of their first layers.
std::vector<Stop> FindStops(const Program& program, int subgraph);

// Weights are read where they lie and then evicted, so memory goes only to the
// activations. A copy goes on from the same point, on its own.
class LayerwiseRunner {
 public:
  // The samples are for one subgraph. Each starts from a fresh state.
  static absl::StatusOr<LayerwiseRunner> Create(
      const Program& program, const std::vector<Sample>& samples, int threads);

  // Runs the operators before that one.
  absl::Status RunUpTo(int index);

  // From now on, for every operator that reads the constant.
  void Replace(const Tensor& constant, const Tensor& replacement) {
    lockstep_.Replace(constant, replacement);
  }

  void Keep(TensorId id) { lockstep_.Keep(id); }

  // By sample. Unless it is kept, a tensor lasts until its last reader has run.
  std::vector<Array> Values(TensorId id) const;

  // For each call that waits at the stop, in any signature: the tensor that
  // `pick` finds for its layer, and by default the layer's input.
  using Pick = std::function<TensorId(int subgraph, int layer)>;
  std::vector<Array> ValuesAt(const Stop& stop, const Pick& pick = {}) const;

 private:
  LayerwiseRunner(const Program& program, Lockstep lockstep, int subgraph,
                  int threads);

  Executor& OwnExecutor(size_t index);

  const Program* program_;
  Lockstep lockstep_;
  int subgraph_;
  int threads_;
  bool has_state_;
  int next_ = 0;
  std::vector<Calls> calls_;  // By sample.
  // By thread; by sample if the model has state.
  std::vector<std::shared_ptr<Executor>> executors_;
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_LAYERWISE_RUNNER_H_
