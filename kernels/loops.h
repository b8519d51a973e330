// The loops that reference and tuned kernels share.

#ifndef QCAST_KERNELS_LOOPS_H_
#define QCAST_KERNELS_LOOPS_H_

#include "kernels/strided_loop.h"
#include "model/geometry.h"
#include "model/node.h"

namespace qcast {

// Over the output (view 0) and the two inputs that broadcast to it.
inline StridedLoop<3> BinaryLoop(const Node& node) {
  const Shape& shape = node.output().shape;
  return {shape,
          {StridesOf(shape), BroadcastStrides(node.input(0).shape, shape),
           BroadcastStrides(node.input(1).shape, shape)}};
}

// Over a reduction's input (view 1), and the output that each value goes to.
inline StridedLoop<2> ReductionLoop(const Node& node) {
  const Shape& shape = node.input(0).shape;
  const std::vector<bool> reduced = *AxisFlags(node.input(0), node.input(1));
  Shape kept = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (reduced[axis]) kept[axis] = 1;
  }
  return {shape, {BroadcastStrides(kept, shape), StridesOf(shape)}};
}

}  // namespace qcast

#endif  // QCAST_KERNELS_LOOPS_H_
