// Runs quantized operators through float kernels. Each comes within one step of
// LiteRT's integer kernel.

#ifndef QCAST_KERNELS_QUANTIZED_H_
#define QCAST_KERNELS_QUANTIZED_H_

#include "kernels/kernel.h"

namespace qcast {

// Dequantizes the inputs, computes in float and quantizes the outputs.
absl::StatusOr<Kernel> PrepareThroughFloat(const Node& node,
                                           Workspace& workspace);

// For float data and integer weights. Like XNNPACK, it quantizes each row or
// batch item of the data to its own asymmetric int8 range.
absl::StatusOr<Kernel> PrepareHybrid(const Node& node, Workspace& workspace);

}  // namespace qcast

#endif  // QCAST_KERNELS_QUANTIZED_H_
