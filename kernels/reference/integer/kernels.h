// The exact kernels: quantized operators with the arithmetic of LiteRT's
// reference kernels, or of TFLite Micro's, bit for bit.

#ifndef QCAST_KERNELS_REFERENCE_INTEGER_KERNELS_H_
#define QCAST_KERNELS_REFERENCE_INTEGER_KERNELS_H_

#include "kernels/kernel.h"

namespace qcast::integer {

// An empty Kernel if neither runtime has arithmetic of its own for the node,
// and an error if its scales are beyond that arithmetic.
using Prepared = absl::StatusOr<Kernel>;

Prepared Prepare(const Node& node, Runtime runtime);

// What Prepare chooses from, once it knows that the data and the output are
// activations.
Prepared PrepareProduct(const Node& node, Runtime runtime);
Prepared PrepareLstm(const Node& node, Runtime runtime);
Prepared PrepareSvdf(const Node& node, Runtime runtime);
Prepared PrepareUnary(const Node& node, Runtime runtime);
Prepared PrepareBinary(const Node& node, Runtime runtime);
Prepared PreparePool(const Node& node, Runtime runtime);
Prepared PrepareResize(const Node& node, Runtime runtime);
Prepared PrepareSum(const Node& node, Runtime runtime);
Prepared PrepareReduceProduct(const Node& node, Runtime runtime);
Prepared PrepareL2Normalization(const Node& node, Runtime runtime);
Prepared PrepareSoftmax(const Node& node, Runtime runtime);
Prepared PrepareConcatenation(const Node& node, Runtime runtime);

// These have other operands too, and check them on their own.
Prepared PrepareComparison(const Node& node, Runtime runtime);
Prepared PrepareQuantize(const Node& node, Runtime runtime);
Prepared PrepareHybrid(const Node& node, Runtime runtime);

}  // namespace qcast::integer

#endif  // QCAST_KERNELS_REFERENCE_INTEGER_KERNELS_H_
