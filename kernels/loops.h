// The loops that several kinds of kernels share.

#ifndef QCAST_KERNELS_LOOPS_H_
#define QCAST_KERNELS_LOOPS_H_

#include "ir/geometry.h"
#include "ir/node.h"
#include "kernels/strided_loop.h"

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

// Calls visit(item, y, x) for each pixel of an image, in order.
template <typename Visit>
void ForEachPixel(const Shape& shape, const Visit& visit) {
  for (int item = 0; item < shape[0]; ++item) {
    for (int y = 0; y < shape[1]; ++y) {
      for (int x = 0; x < shape[2]; ++x) visit(item, y, x);
    }
  }
}

inline int64_t PixelOffset(const Shape& shape, int64_t item, int y, int x) {
  return ((item * shape[1] + y) * shape[2] + x) * shape[3];
}

// Calls visit(position, source, tap) for each tap that lies inside the image.
// Positions and sources count pixels from the start of the batch.
template <typename Visit>
void ForEachTap(int batch, const Window& window, const Visit& visit) {
  const auto& [rows, columns] = window;
  int64_t position = 0;
  for (int64_t item = 0; item < batch; ++item) {
    for (int y = 0; y < rows.output; ++y) {
      for (int x = 0; x < columns.output; ++x, ++position) {
        for (int down = 0; down < rows.filter; ++down) {
          const int row = rows.Source(y, down);
          if (!rows.Contains(row)) continue;
          for (int across = 0; across < columns.filter; ++across) {
            const int column = columns.Source(x, across);
            if (!columns.Contains(column)) continue;
            visit(position, (item * rows.input + row) * columns.input + column,
                  down * columns.filter + across);
          }
        }
      }
    }
  }
}

}  // namespace qcast

#endif  // QCAST_KERNELS_LOOPS_H_
