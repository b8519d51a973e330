// Reverse mode: from the gradient of an operator's results to those of its
// inputs.

#ifndef QCAST_KERNELS_BACKWARD_BACKWARD_H_
#define QCAST_KERNELS_BACKWARD_BACKWARD_H_

#include <map>
#include <random>

#include "absl/status/status.h"
#include "kernels/array.h"
#include "kernels/executor.h"
#include "kernels/program.h"

namespace qcast {

// For one subgraph of a float model, on one thread.
class Backward {
 public:
  // `program` outlives this.
  Backward(const Program& program, int subgraph);

  // Adds to the gradients of an operator's inputs. `values` are those of a
  // forward pass, with the constants, and end as they were. A gradient that
  // has no value is zero.
  //
  // Rounding passes a gradient on as it is. An operator without a rule, such
  // as a loop or an LSTM, gives one of the right energy in a random direction.
  absl::Status Step(int index, Values& values, Values& gradients);

 private:
  bool NeedsGradient(const Operator& op, int input) const;
  absl::StatusOr<Array> Probe(int index, TensorId input, Values& values,
                              const Values& gradients);

  const Subgraph& graph_;
  int subgraph_;
  Executor executor_;
  std::map<int, Array> variables_;  // Their gradients, by handle.
};

// Plus or minus `size` for each element. The gradient of results times these
// has, on average, the energy of all the results' own gradients together.
Array RandomSigns(const Shape& shape, float size, std::mt19937& random);

}  // namespace qcast

#endif  // QCAST_KERNELS_BACKWARD_BACKWARD_H_
