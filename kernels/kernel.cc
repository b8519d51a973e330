#include "kernels/kernel.h"

namespace qcast {

void* Block::ReserveBytes(size_t size) {
  constexpr size_t kAlignment = 64;
  if (size + kAlignment > size_) {
    size_ = 0;
    memory_.reset();
    memory_ = std::make_unique_for_overwrite<char[]>(size + kAlignment);
    size_ = size + kAlignment;
  }
  void* start = memory_.get();
  size_t room = size_;
  return std::align(kAlignment, size, start, room);
}

void* ConstantCache::Get(const void* source, const std::string& form,
                         size_t size, const std::function<void(void*)>& fill) {
  Entry* entry = nullptr;
  {
    const std::lock_guard lock(mutex_);
    entry = &entries_[{source, absl::StrCat(form, " ", size)}];
  }
  std::call_once(entry->filled, [&] { fill(entry->block.Reserve(size)); });
  return entry->block.Reserve(size);
}

}  // namespace qcast
