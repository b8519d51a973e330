// Choosing the kernel for an operator.

#ifndef QCAST_KERNELS_DISPATCH_H_
#define QCAST_KERNELS_DISPATCH_H_

#include <vector>

#include "kernels/kernel.h"
#include "model/graph.h"

namespace qcast {

// Whether there is a kernel for the operator and its operands' types. An
// Unsupported status says why not.
absl::Status CheckRunnable(const Subgraph& graph, const Operator& op);

// For a runnable node whose outputs have their shapes.
absl::StatusOr<Kernel> PrepareKernel(const Node& node, Workspace& workspace);

// The shapes that an operator gives its outputs if its inputs have their
// declared ones. Unsupported where they depend on values that are not constant.
absl::StatusOr<std::vector<Shape>> OutputShapes(const Subgraph& graph,
                                                const Operator& op);

// The outputs of an operator whose inputs are all constants.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Subgraph& graph,
                                             const Operator& op);

}  // namespace qcast

#endif  // QCAST_KERNELS_DISPATCH_H_
