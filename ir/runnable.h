// What can be told of an operator without running it.

#ifndef QCAST_IR_RUNNABLE_H_
#define QCAST_IR_RUNNABLE_H_

#include <vector>

#include "base/status.h"
#include "ir/graph.h"

namespace qcast {

// Whether there is a kernel for the operator and its operands' types. An
// Unsupported status says why not.
absl::Status CheckRunnable(const Subgraph& graph, const Operator& op);

// The shapes that an operator gives its outputs if its inputs have their
// declared ones. Unsupported where they depend on values that are not constant.
absl::StatusOr<std::vector<Shape>> OutputShapes(const Subgraph& graph,
                                                const Operator& op);

}  // namespace qcast

#endif  // QCAST_IR_RUNNABLE_H_
