// What float recurrent kernels need to run on integer weights.

#ifndef QCAST_KERNELS_REFERENCE_INTEGER_HYBRID_H_
#define QCAST_KERNELS_REFERENCE_INTEGER_HYBRID_H_

#include <span>

#include "ir/node.h"

namespace qcast::integer {

// sums += weights * values, with the values quantized as the node's options
// say. The weights have one scale.
void HybridMultiplyAdd(const Node& node, const Operand& weights,
                       std::span<const float> values, std::span<float> sums);

}  // namespace qcast::integer

#endif  // QCAST_KERNELS_REFERENCE_INTEGER_HYBRID_H_
