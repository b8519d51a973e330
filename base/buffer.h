#ifndef QCAST_BASE_BUFFER_H_
#define QCAST_BASE_BUFFER_H_

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace qcast {

// Immutable bytes with shared ownership. Copies and slices are cheap, so a
// model's weights can stay in its memory-mapped file through every rewrite.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<const void> owner, const void* data, size_t size)
      : data_(std::move(owner), static_cast<const char*>(data)), size_(size) {}

  // Takes over a vector, a string or anything else that is contiguous.
  template <typename Container>
  static Buffer Own(Container values) {
    auto owner = std::make_shared<const Container>(std::move(values));
    const void* data = owner->data();
    return {owner, owner->size() == 0 ? "" : data,
            owner->size() * sizeof(*owner->data())};
  }

  // False for a default Buffer only; an empty one has a value.
  bool has_value() const { return data_ != nullptr; }
  const char* data() const { return data_.get(); }
  size_t size() const { return size_; }
  std::string_view view() const { return {data(), size_}; }

  template <typename T>
  std::span<const T> As() const {
    return {reinterpret_cast<const T*>(data()), size_ / sizeof(T)};
  }

  Buffer Slice(size_t offset, size_t size) const {
    return {data_, data() + offset, size};
  }

  bool operator==(const Buffer& other) const { return view() == other.view(); }

 private:
  std::shared_ptr<const char> data_;
  size_t size_ = 0;
};

}  // namespace qcast

#endif  // QCAST_BASE_BUFFER_H_
