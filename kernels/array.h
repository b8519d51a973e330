#ifndef QCAST_KERNELS_ARRAY_H_
#define QCAST_KERNELS_ARRAY_H_

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "kernels/kernel.h"

namespace qcast {

// A tensor's value on one sample. Copies share its memory, so only its maker
// writes to it.
struct Array {
  static Array Of(const Tensor& constant) {
    return {constant.shape, constant.data.Slice(0, constant.num_bytes())};
  }
  static Array Allocate(Shape shape, size_t bytes) {
    const auto block = std::make_shared<Block>();
    return {std::move(shape), {block, block->Reserve(bytes), bytes}};
  }

  // Floats that are yet to be written, and floats that are all zero.
  static Array Floats(const Shape& shape) {
    return Allocate(shape, NumElements(shape) * sizeof(float));
  }
  static Array Zeros(const Shape& shape) {
    Array zeros = Floats(shape);
    std::ranges::fill(zeros.floats(), 0);
    return zeros;
  }

  bool has_value() const { return data.has_value(); }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(const_cast<char*>(data.data()));
  }
  std::span<float> floats() const {
    return {as<float>(), data.size() / sizeof(float)};
  }

  Shape shape;
  Buffer data;
};

using Values = std::vector<Array>;  // By tensor.

}  // namespace qcast

#endif  // QCAST_KERNELS_ARRAY_H_
