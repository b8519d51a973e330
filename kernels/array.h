#ifndef QCAST_KERNELS_ARRAY_H_
#define QCAST_KERNELS_ARRAY_H_

#include <memory>
#include <span>
#include <utility>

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

}  // namespace qcast

#endif  // QCAST_KERNELS_ARRAY_H_
