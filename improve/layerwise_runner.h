// Runs all samples through a float model together, a part of the graph at a
// time, so that a layer's weights can be chosen from its inputs before it runs.

#ifndef QCAST_IMPROVE_LAYERWISE_RUNNER_H_
#define QCAST_IMPROVE_LAYERWISE_RUNNER_H_

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "data/samples.h"
#include "ir/constant_key.h"
#include "kernels/array.h"
#include "kernels/executor.h"
#include "kernels/program.h"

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
  LayerwiseRunner(const Program& program, const std::vector<Sample>& samples,
                  int threads);

  // Runs the operators before that one.
  absl::Status RunUpTo(int index);

  // From now on, for every operator that reads the constant.
  void Replace(const Tensor& constant, const Tensor& replacement);

  void Keep(TensorId id);

  // By sample. Unless it is kept, a tensor lasts until its last reader has run.
  std::vector<Array> Values(TensorId id) const;

 private:
  const Tensor& Constant(TensorId id) const;
  Executor& OwnExecutor(size_t index);
  absl::Status Run(std::span<const int> operators, Executor& executor,
                   std::vector<Array>& values) const;
  absl::Status RunDense(const Operator& op, std::vector<Array>& values) const;
  absl::Status RunReplaced(const Operator& op,
                           std::vector<Array>& values) const;

  const Program* program_;
  int subgraph_;
  const Subgraph* graph_;
  int threads_;
  bool has_state_;
  int next_ = 0;
  std::vector<int> last_readers_;  // By tensor.
  std::map<TensorId, Tensor> replacements_;
  std::vector<std::vector<Array>> values_;  // By sample, then by tensor.
  // By thread; by sample if the model has state.
  std::vector<std::shared_ptr<Executor>> executors_;
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_LAYERWISE_RUNNER_H_
