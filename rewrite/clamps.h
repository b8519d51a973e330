// Fused activations, and the operators that do the same.

#ifndef QCAST_REWRITE_CLAMPS_H_
#define QCAST_REWRITE_CLAMPS_H_

#include <vector>

#include "ir/graph.h"

namespace qcast {

// What the operator or its activation clamps the result to, if anything.
Range ClampOf(const Operator& op);

// The operator without its activation, which is a clamp, and then that clamp.
std::vector<Operator> SplitActivation(Subgraph& graph, Operator op);

}  // namespace qcast

#endif  // QCAST_REWRITE_CLAMPS_H_
