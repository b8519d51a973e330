#ifndef QCAST_KERNELS_PROGRAM_H_
#define QCAST_KERNELS_PROGRAM_H_

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "kernels/kernel.h"

namespace qcast {

// A model made ready to run: which operators can, and where their results live.
// Threads share one Program, each through an Executor of its own.
class Program {
 public:
  static constexpr int kNoSlot = -1;

  struct Schedule {
    // The operators that have a kernel and whose inputs can be computed.
    std::vector<int> operators;
    // For each tensor, the block of memory that it shares with others whose
    // lifetimes do not overlap its own.
    std::vector<int> slots;
    int num_slots = 0;
    // Why some operators are left out, if any are.
    absl::Status obstacle;
    bool is_planned = false;
  };

  // The model has passed CheckStructure.
  Program(Model model, Device device, Runtime runtime = Runtime::kLiteRt);

  const Model& model() const { return model_; }
  Device device() const { return device_; }
  Runtime runtime() const { return runtime_; }
  const Schedule& schedule(int subgraph) const { return schedules_[subgraph]; }
  ConstantCache& constants() const { return constants_; }

 private:
  const Schedule& Plan(int subgraph);

  Model model_;
  Device device_;
  Runtime runtime_;
  std::vector<Schedule> schedules_;
  mutable ConstantCache constants_;
};

}  // namespace qcast

#endif  // QCAST_KERNELS_PROGRAM_H_
