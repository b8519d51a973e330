#ifndef QCAST_KERNELS_GPU_VIEW_H_
#define QCAST_KERNELS_GPU_VIEW_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "ir/shape.h"

namespace qcast::gpu {

// Of the device's memory. It is a number, because the host cannot follow it.
using Address = uintptr_t;

template <typename T>
T* PointerTo(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// The values that a tensor has in a batch. Axis 0 counts the samples, so what
// the model calls its batch is just another axis. A constant does not step
// along axis 0.
struct View {
  // Dense, with `shape` for each sample.
  static View Of(Address address, int width, int samples, const Shape& shape);

  template <typename T>
  T* as() const {
    return PointerTo<T>(address);
  }
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return shape[0] * NumElements(each()); }
  Shape each() const { return {shape.begin() + 1, shape.end()}; }

  // These two take the shape of one sample. Only a dense one can be reshaped.
  View Transformed(const Shape& each) const;
  View BroadcastTo(const Shape& each) const;

  // These count axes as the model does, without the samples'.
  View Permuted(const std::vector<int64_t>& order) const;
  View Sliced(int axis, int64_t start, int size, int64_t step = 1) const;

  Address address = 0;
  int width = 0;  // Of an element, in bytes.
  Shape shape;
  Strides strides;
};

struct JoinedAxis {
  int64_t size;
  Strides steps;  // By view.
};

// The axes of views of one shape, the innermost first. Those of size one are
// left out, and neighbours that are contiguous in every view are joined.
std::vector<JoinedAxis> JoinAxes(const Shape& shape,
                                 const std::vector<Strides>& views);

}  // namespace qcast::gpu

#endif  // QCAST_KERNELS_GPU_VIEW_H_
