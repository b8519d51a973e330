// What a kernel is, and the memory that it may use beside its operands.

#ifndef QCAST_KERNELS_KERNEL_H_
#define QCAST_KERNELS_KERNEL_H_

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/buffer.h"
#include "base/status.h"
#include "ir/node.h"
#include "targets/runtime.h"

namespace qcast {

// Computes a node's outputs. It is made for one node and one set of shapes and
// parameters, which the shape rule has checked, and then runs many times.
using Kernel = std::function<absl::Status(const Node&)>;

enum class Device {
  kCpu,        // Tuned kernels, and reference kernels where there are none.
  kReference,  // Plain loops only: the oracle.
};

// Memory that is aligned for vectors, and only grows.
class Block {
 public:
  // Loses the content if it has to grow.
  template <typename T = char>
  T* Reserve(size_t count) {
    return static_cast<T*>(ReserveBytes(count * sizeof(T)));
  }

 private:
  void* ReserveBytes(size_t size);

  std::unique_ptr<char[]> memory_;
  size_t size_ = 0;
};

// Other forms of a model's constants, such as packed weights. Each is made
// once, and all threads share it.
class ConstantCache {
 public:
  // `form` tells apart the things that are made from one `source`.
  void* Get(const void* source, const std::string& form, size_t size,
            const std::function<void(void*)>& fill);

 private:
  struct Entry {
    std::once_flag filled;
    Block block;
  };

  std::mutex mutex_;
  std::map<std::pair<const void*, std::string>, Entry> entries_;
};

// What the kernels of one thread share. It outlives them. Nothing in its blocks
// lasts from one call of a kernel to the next.
struct Workspace {
  Device device;
  ConstantCache& constants;
  std::array<Block, 2> scratch;
  // Float copies of quantized operands, by operand.
  std::map<int, Block> float_copies;
  Runtime runtime = Runtime::kLiteRt;
};

}  // namespace qcast

#endif  // QCAST_KERNELS_KERNEL_H_
