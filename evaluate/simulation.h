// A quantized model as float operators whose results are rounded. Unlike the
// model itself, it can take exact values anywhere.

#ifndef QCAST_EVALUATE_SIMULATION_H_
#define QCAST_EVALUATE_SIMULATION_H_

#include <optional>
#include <utility>
#include <vector>

#include "data/samples.h"
#include "ir/control_flow.h"
#include "ir/op_description.h"
#include "kernels/executor.h"

namespace qcast {

// Tensors keep their ids. Hybrid operators, and integer ones with state or
// subgraphs, compute as they did.
class Simulation {
 public:
  // `program` outlives this. A float model is its own simulation.
  Simulation(const Program& program, int subgraph);

  // For a float model. `rounding` is by tensor.
  Simulation(Model model, int subgraph,
             std::vector<std::optional<UniformType>> rounding)
      : subgraph_(subgraph),
        rounding_(std::move(rounding)),
        own_(std::in_place, std::move(model), Device::kCpu) {}

  const Program& program() const { return own_ ? *own_ : *original_; }
  int subgraph() const { return subgraph_; }
  const Subgraph& graph() const {
    return program().model().subgraphs[subgraph_];
  }
  // Whether running an operator again could give another result.
  bool has_state(int index) const {
    const Operator& op = graph().operators[index];
    return IsControlFlow(op) || !InputsWithRole(op, Role::kState).empty();
  }

  // The type that a result is rounded to, if any.
  const std::optional<UniformType>& rounding(TensorId id) const {
    return rounding_[id];
  }

 private:
  const Program* original_ = nullptr;
  int subgraph_;
  std::vector<std::optional<UniformType>> rounding_;
  std::optional<Program> own_;
};

// Runs a Simulation on one thread, an operator at a time.
class Simulator {
 public:
  explicit Simulator(const Simulation& simulation)
      : simulation_(simulation), executor_(simulation.program()) {}

  // Only the inputs, as real values.
  absl::StatusOr<Values> Load(const std::vector<Tensor>& inputs) const;

  // Runs every operator from a fresh state.
  absl::Status RunAll(Values& values);

  // Computes an operator's results, and then rounds them.
  absl::Status Compute(int index, Values& values);
  void Round(int index, Values& values) const {
    Round(simulation_.graph().operators[index].outputs, values);
  }
  void Round(const std::vector<TensorId>& ids, Values& values) const;

  void ResetState() { executor_.ResetState(); }

 private:
  const Simulation& simulation_;
  Executor executor_;
};

// The values as they are after quantizing and dequantizing.
Array Rounded(const Array& values, const UniformType& type);

}  // namespace qcast

#endif  // QCAST_EVALUATE_SIMULATION_H_
