// Runs quantized operators through float kernels. That is fast, and gives a
// meaning to the forms that no runtime has a kernel for.

#ifndef QCAST_KERNELS_QUANTIZED_H_
#define QCAST_KERNELS_QUANTIZED_H_

#include "kernels/kernel.h"

namespace qcast {

// Whether these kernels come within one step of the exact one, or for a hybrid
// layer follow XNNPACK, and are the faster.
bool IsNearFloat(const Node& node);

// Dequantizes the inputs, computes in float and quantizes the outputs.
absl::StatusOr<Kernel> PrepareThroughFloat(const Node& node,
                                           Workspace& workspace);

// For float data and integer weights. Like XNNPACK, it quantizes each row or
// batch item of the data to its own asymmetric int8 range.
absl::StatusOr<Kernel> PrepareHybrid(const Node& node, Workspace& workspace);

}  // namespace qcast

#endif  // QCAST_KERNELS_QUANTIZED_H_
