// Forward and backward through some operators of a rounded model.

#ifndef QCAST_IMPROVE_RECONSTRUCT_BLOCK_RUNNER_H_
#define QCAST_IMPROVE_RECONSTRUCT_BLOCK_RUNNER_H_

#include <map>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "evaluate/sensitivity.h"
#include "evaluate/simulation.h"
#include "improve/reconstruct/learned.h"
#include "kernels/backward/backward.h"

namespace qcast {

// The tensors that later operators still need, on one sample.
struct Carried {
  std::map<TensorId, Array> exact;
  std::map<TensorId, Array> rounded;
};

// What one pass through a block gives.
struct BlockPass {
  double loss = 0;
  std::map<TensorId, Array> gradients;  // Of weights and biases.
  std::map<TensorId, float> slopes;     // Of ranges.
};

// A float graph whose layers take their constants as inputs, so that those can
// change from run to run.
struct Student {
  Model model;
  std::vector<std::optional<UniformType>> rounding;
  std::map<TensorId, Tensor> constants;
};

// The operators [first, end), and what is learned for them, by tensor.
struct LearnedBlock {
  int first = 0;
  int end = 0;
  std::vector<TensorId> results;  // Those that are needed after it.
  std::map<TensorId, LearnedWeights> weights;
  std::map<TensorId, LearnedBias> biases;
  std::map<TensorId, LearnedRange> ranges;
};

// Runs blocks on one thread.
class BlockRunner {
 public:
  BlockRunner(const Simulation& teacher, const Simulation& fake,
              const Student& student, const Sensitivities& gains)
      : graph_(fake.graph()),
        student_(student),
        gains_(gains),
        exact_(teacher),
        rounded_(fake),
        backward_(fake.program(), fake.subgraph()),
        values_(graph_.tensors.size()),
        gradients_(graph_.tensors.size()) {
    for (TensorId id = 0; id < std::ssize(values_); ++id) {
      if (graph_.tensors[id].is_dense_constant())
        values_[id] = Array::Of(graph_.tensors[id]);
    }
  }

  // Adds the block's results to `carried`.
  absl::Status Forward(const LearnedBlock& block, bool is_exact,
                       std::map<TensorId, Array>& carried);

  // The loss is the noise that the results' errors would cause at the outputs
  // if they were independent. `sample.exact` has the results already.
  absl::StatusOr<BlockPass> Study(const LearnedBlock& block,
                                  const Carried& sample, bool with_gradients);

 private:
  absl::Status Run(const LearnedBlock& block, bool is_exact,
                   const std::map<TensorId, Array>& carried);

  double Seed(TensorId id, const Array& exact);

  void Clear(const LearnedBlock& block);

  const Subgraph& graph_;
  const Student& student_;
  const Sensitivities& gains_;
  Simulator exact_;
  Simulator rounded_;
  Backward backward_;
  Values values_;
  Values gradients_;
  std::map<TensorId, Array> unrounded_;
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_RECONSTRUCT_BLOCK_RUNNER_H_
