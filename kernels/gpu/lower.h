// Turning an operator into the tasks that compute it for a batch of samples.

#ifndef QCAST_KERNELS_GPU_LOWER_H_
#define QCAST_KERNELS_GPU_LOWER_H_

#include <functional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "kernels/gpu/backend.h"
#include "kernels/gpu/view.h"

namespace qcast::gpu {

// No operand of a batch may be larger, so that tasks can count in 32 bits.
constexpr int64_t kMaxBatchBytes = int64_t{1} << 30;

// What the libraries and coalesced loads like.
inline int64_t Aligned(int64_t bytes) { return (bytes + 255) / 256 * 256; }

// Where a batch lies. With the defaults, lowering only tells what it takes.
struct Site {
  int samples = 2;
  std::function<Address(TensorId)> tensor = [](TensorId) { return 0; };
  // Puts a small table on the device.
  std::function<Address(std::string)> table = [](const auto&) { return 0; };
  Address scratch = 0;
  Address bad_samples = 0;  // A uint32_t for each, which a bad index sets.
};

struct Lowered {
  std::vector<Task> tasks;
  int64_t scratch_bytes = 0;  // For each sample.
};

// The operator is runnable, and its operands have the shapes that its shape
// rule gives. An Unsupported status says why it must stay on the CPU.
absl::StatusOr<Lowered> Lower(const Subgraph& graph, const Operator& op,
                              const Site& site);

std::vector<OpCode> LoweredOperators();

}  // namespace qcast::gpu

#endif  // QCAST_KERNELS_GPU_LOWER_H_
