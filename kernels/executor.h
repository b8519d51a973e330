#ifndef QCAST_KERNELS_EXECUTOR_H_
#define QCAST_KERNELS_EXECUTOR_H_

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kernels/array.h"
#include "kernels/kernel.h"
#include "kernels/program.h"

namespace qcast {

// Sees each input, and each result just after its kernel, while it is in cache.
using Observer = std::function<void(int subgraph, TensorId, const Operand&)>;

// Runs a Program on one thread. Kernels are prepared on first use, and again
// only when a shape changes, so samples may differ in size.
class Executor {
 public:
  // With `finds_extremes`, some results come to the observer with theirs.
  explicit Executor(const Program& program, bool finds_extremes = false);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  // Runs a subgraph on constants of its inputs' types, and returns its outputs.
  // If its schedule has an obstacle, this runs what it can and returns none.
  absl::StatusOr<std::vector<Tensor>> Run(int subgraph,
                                          std::span<const Tensor> inputs,
                                          const Observer& observer = {});

  // Runs one scheduled operator. `values` is by tensor: the inputs that are no
  // constants come from there, and the outputs go there.
  absl::Status RunOperator(int subgraph, int index, std::vector<Array>& values,
                           const Observer& observer = {});

  // Forgets variables and recurrent state, as if the model were newly loaded.
  void ResetState();

  // Takes the variables and recurrent state of an executor of the same program.
  void CopyStateFrom(const Executor& other);

 private:
  class Frame;

  Frame& FrameOf(int subgraph);

  absl::StatusOr<std::vector<Tensor>> Call(int subgraph,
                                           std::span<const Tensor> inputs);
  absl::StatusOr<std::vector<Tensor>> RunControlFlow(
      const Operator& op, std::vector<Tensor> inputs);
  absl::StatusOr<std::vector<Tensor>> RunWhile(const Operator& op,
                                               std::vector<Tensor> values);
  absl::StatusOr<std::vector<Tensor>> AccessVariable(
      const Operator& op, std::vector<Tensor> inputs);

  const Program& program_;
  bool finds_extremes_;
  Workspace workspace_;
  std::vector<std::unique_ptr<Frame>> frames_;  // By subgraph.
  const Observer* observer_ = nullptr;

  // A resource tensor holds a number that stands for a variable's name.
  std::map<std::string, int> handles_;
  std::map<int64_t, Tensor> variables_;
  std::set<int> initialized_subgraphs_;
};

}  // namespace qcast

#endif  // QCAST_KERNELS_EXECUTOR_H_
