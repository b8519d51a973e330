#ifndef QCAST_IR_RESPONSIVE_H_
#define QCAST_IR_RESPONSIVE_H_

#include "ir/edit.h"
#include "quant/range.h"

namespace qcast {

// The values of a tensor that any of its consumers can tell apart at 8 bits,
// also through operators that move values or keep their order. Clipping to this
// range costs nothing.
Range ResponsiveRange(const Subgraph& graph, const Uses& uses, TensorId id);

// The result of x * LOGISTIC(x), if `op` is that LOGISTIC. Else kNoTensor.
TensorId SwishOf(const Subgraph& graph, const Uses& uses, const Operator& op);

}  // namespace qcast

#endif  // QCAST_IR_RESPONSIVE_H_
