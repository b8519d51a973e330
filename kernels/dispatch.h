// Choosing the kernel for an operator.

#ifndef QCAST_KERNELS_DISPATCH_H_
#define QCAST_KERNELS_DISPATCH_H_

#include <vector>

#include "ir/graph.h"
#include "ir/runnable.h"
#include "kernels/kernel.h"

namespace qcast {

// For a runnable node whose outputs have their shapes.
absl::StatusOr<Kernel> PrepareKernel(const Node& node, Workspace& workspace);

// The same for a float node, with a kernel that sums whole numbers exactly, as
// one that stands in for a quantized node must.
Kernel PrepareExactFloat(const Node& node, Workspace& workspace);

// The outputs of an operator whose inputs are all constants.
absl::StatusOr<std::vector<Tensor>> Evaluate(
    const Subgraph& graph, const Operator& op,
    Device device = Device::kReference);

}  // namespace qcast

#endif  // QCAST_KERNELS_DISPATCH_H_
