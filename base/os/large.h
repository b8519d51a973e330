// Weights that together are larger than the memory that qcast should take. They
// live in mapped files, and whoever has read a part gives its pages back.

#ifndef QCAST_BASE_OS_LARGE_H_
#define QCAST_BASE_OS_LARGE_H_

#include <cstddef>
#include <string_view>

#include "base/buffer.h"

namespace qcast {

// Takes over a mapping of a file, and makes it known to Evict.
Buffer AdoptMapping(void* data, size_t size);

// Gives back the pages of bytes that lie in a large mapped file. They return
// when they are next read. Any other bytes stay as they are.
void Evict(std::string_view bytes);

// Memory to be filled once. While all such blocks together are small they are
// on the heap; beyond that they are nameless files in $TMPDIR or /var/tmp.
class LargeBlock {
 public:
  explicit LargeBlock(size_t size);

  template <typename T = char>
  T* data() const {
    return reinterpret_cast<T*>(const_cast<char*>(buffer_.data()));
  }
  const Buffer& buffer() const { return buffer_; }

 private:
  Buffer buffer_;
};

// An order of contents, which reads no further than it must and evicts what it
// has read.
struct ByContent {
  bool operator()(std::string_view a, std::string_view b) const;
};

}  // namespace qcast

#endif  // QCAST_BASE_OS_LARGE_H_
