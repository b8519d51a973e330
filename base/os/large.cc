#include "base/os/large.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace qcast {
namespace {

// Below these sizes, giving pages back would cost more than it saves.
constexpr size_t kLeastFileToEvict = 64 << 20;
constexpr size_t kLeastBlockToFile = 256 << 10;
constexpr size_t kMostHeapBytes = 256 << 20;
constexpr size_t kCompareStep = 4 << 20;

// Only the pages of a file may be dropped: those of the heap would be zeroed.
struct Mappings {
  std::mutex mutex;
  std::map<uintptr_t, uintptr_t> ends;  // By start.
};

Mappings& KnownMappings() {
  static auto* const mappings = new Mappings;
  return *mappings;
}

Buffer Adopt(void* data, size_t size, bool evicts) {
  const auto start = reinterpret_cast<uintptr_t>(data);
  Mappings& known = KnownMappings();
  if (evicts) {
    const std::scoped_lock lock(known.mutex);
    known.ends[start] = start + size;
  }
  const std::shared_ptr<void> owner(data, [&known, start, size](void* mapped) {
    const std::scoped_lock lock(known.mutex);
    known.ends.erase(start);
    munmap(mapped, size);
  });
  return {owner, data, size};
}

bool ReserveRoom(int descriptor, off_t size) {
#ifdef __APPLE__
  fstore_t store = {F_ALLOCATEALL, F_PEOFPOSMODE, 0, size};
  return fcntl(descriptor, F_PREALLOCATE, &store) == 0 &&
         ftruncate(descriptor, size) == 0;
#else
  return posix_fallocate(descriptor, 0, size) == 0;
#endif
}

// No value if the folder has no room.
Buffer MapScratchFile(size_t size) {
  const char* folder = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  // Unlike /tmp, /var/tmp is on a disk everywhere.
  std::string path =
      std::string(folder != nullptr ? folder : "/var/tmp") + "/.qcast-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return {};
  unlink(path.c_str());
  // Room that ran out later would end the process.
  void* data = ReserveRoom(descriptor, static_cast<off_t>(size))
                   ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                          descriptor, 0)
                   : MAP_FAILED;
  close(descriptor);
  return data == MAP_FAILED ? Buffer() : Adopt(data, size, /*evicts=*/true);
}

}  // namespace

Buffer AdoptMapping(void* data, size_t size) {
  return Adopt(data, size, size >= kLeastFileToEvict);
}

void Evict(std::string_view bytes) {
  static const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  {
    Mappings& known = KnownMappings();
    const std::scoped_lock lock(known.mutex);
    const auto next = known.ends.upper_bound(start);
    if (next == known.ends.begin() ||
        std::prev(next)->second < start + bytes.size()) {
      return;
    }
  }
  madvise(const_cast<char*>(bytes.data()) - start % page,
          bytes.size() + start % page, MADV_DONTNEED);
}

LargeBlock::LargeBlock(size_t size) {
  static std::atomic<size_t> heap_bytes = 0;
  if (size >= kLeastBlockToFile && heap_bytes + size > kMostHeapBytes) {
    buffer_ = MapScratchFile(size);
    if (buffer_.has_value()) return;
  }
  const std::shared_ptr<char> memory(new char[size], [size](const char* own) {
    heap_bytes -= size;
    delete[] own;
  });
  heap_bytes += size;
  buffer_ = Buffer(memory, memory.get(), size);
}

bool ByContent::operator()(std::string_view a, std::string_view b) const {
  if (a.size() != b.size()) return a.size() < b.size();
  if (a.data() == b.data()) return false;
  for (size_t start = 0; start < a.size(); start += kCompareStep) {
    const std::string_view left = a.substr(start, kCompareStep);
    const std::string_view right = b.substr(start, kCompareStep);
    const int order = left.compare(right);
    if (left.size() >= kLeastBlockToFile) {
      Evict(left);
      Evict(right);
    }
    if (order != 0) return order < 0;
  }
  return false;
}

}  // namespace qcast
