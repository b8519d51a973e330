// The derivatives of the operators.

#ifndef QCAST_KERNELS_BACKWARD_RULES_H_
#define QCAST_KERNELS_BACKWARD_RULES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "ir/node.h"
#include "kernels/array.h"

namespace qcast {

// The gradient of one input. `gradient` is that of the node's first result,
// before any fused activation. No value stands for zero.
using GradientRule = absl::StatusOr<Array> (*)(const Node& node, int input,
                                               const Array& gradient);

// Each is null for an operator of another kind.
GradientRule FindProductRule(OpCode code);
GradientRule FindElementwiseRule(OpCode code);
GradientRule FindReductionRule(OpCode code);

// For an operator that only moves values. `gradients` are by result.
absl::StatusOr<Array> MovementGradient(const Node& node, int input,
                                       const std::vector<Array>& gradients);

}  // namespace qcast

#endif  // QCAST_KERNELS_BACKWARD_RULES_H_
