// A quantized model as float operators whose results are rounded. Unlike the
// model itself, it can take exact values anywhere.

#ifndef QCAST_EVALUATE_SIMULATION_H_
#define QCAST_EVALUATE_SIMULATION_H_

#include <optional>
#include <vector>

#include "data/samples.h"
#include "kernels/executor.h"

namespace qcast {

// Tensors keep their ids. Hybrid operators, and integer ones with state or
// subgraphs, compute as they did.
class Simulation {
 public:
  // `program` outlives this. A float model is its own simulation.
  Simulation(const Program& program, int subgraph);

  const Program& program() const { return own_ ? *own_ : original_; }
  int subgraph() const { return subgraph_; }
  const Subgraph& graph() const {
    return program().model().subgraphs[subgraph_];
  }
  // The type that a result is rounded to, if any.
  const std::optional<UniformType>& rounding(TensorId id) const {
    return rounding_[id];
  }

 private:
  const Program& original_;
  int subgraph_;
  std::vector<std::optional<UniformType>> rounding_;
  std::optional<Program> own_;
};

using Values = std::vector<Array>;  // By tensor.

// Runs a Simulation on one thread, an operator at a time.
class Simulator {
 public:
  explicit Simulator(const Simulation& simulation)
      : simulation_(simulation), executor_(simulation.program()) {}

  // Only the inputs, as real values.
  absl::StatusOr<Values> Load(const std::vector<Tensor>& inputs) const;

  // Runs every operator, and returns each value's rounding error.
  absl::StatusOr<Values> RunAll(Values& values);

  // Given the errors of RunAll, it clips and adds those in place of rounding.
  // Else the least change would round everything after it anew, and drown in
  // that.
  absl::Status Step(int index, Values& values, const Values& errors = {});

  void ResetState() { executor_.ResetState(); }

 private:
  absl::Status Compute(int index, Values& values);

  const Simulation& simulation_;
  Executor executor_;
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_SIMULATION_H_
