#include "formats/tflite/leftovers.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace qcast {

std::vector<Buffer> FindLeftovers(const Buffer& file,
                                  std::vector<Buffer> known) {
  known.push_back(file.Slice(file.size(), 0));
  std::ranges::sort(known, {}, &Buffer::data);
  std::vector<Buffer> leftovers;
  size_t end = 0;
  for (const Buffer& slice : known) {
    const size_t start = slice.data() - file.data();
    const Buffer gap = file.Slice(end, std::max(start, end) - end);
    if (gap.view().find_first_not_of('\0') != std::string_view::npos) {
      leftovers.push_back(gap);
    }
    end = std::max(end, start + slice.size());
  }
  return leftovers;
}

bool PointsAt(const Buffer& bytes, const Buffer& file, const Buffer& run) {
  const size_t first = run.data() - file.data();
  const size_t last = first + run.view().find_first_not_of('\0');
  const size_t width = last >> 16 == 0 ? 2 : last >> 32 == 0 ? 4 : 8;
  for (size_t at = 0; at + width <= bytes.size(); ++at) {
    uint64_t number = 0;
    std::memcpy(&number, bytes.data() + at, width);
    if (number >= first && number <= last) return true;
  }
  return false;
}

}  // namespace qcast
