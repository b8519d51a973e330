#include "formats/tflite/leftovers.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string>

namespace qcast {
namespace {

// Zip libraries cannot move an archive without packing it again, so the few
// fields that hold offsets are patched here.
constexpr std::string_view kEndMark = "PK\x05\x06";
constexpr std::string_view kEntryMark = "PK\x01\x02";
constexpr size_t kEndSize = 22;
constexpr size_t kEndEntryCount = 10;
constexpr size_t kEndDirectorySize = 12;
constexpr size_t kEndDirectoryOffset = 16;
constexpr size_t kEndCommentSize = 20;
constexpr size_t kEntrySize = 46;
constexpr size_t kEntryTrailerSizes = 28;  // Of name, extra field and comment.
constexpr size_t kEntryOffset = 42;

template <typename T>
T Load(std::string_view bytes, size_t position) {
  T value;
  std::memcpy(&value, bytes.data() + position, sizeof(T));
  return value;
}

std::optional<size_t> FindEndRecord(std::string_view file) {
  for (size_t comment = 0;
       comment <= 0xFFFF && kEndSize + comment <= file.size(); ++comment) {
    const size_t end = file.size() - kEndSize - comment;
    if (file.substr(end).starts_with(kEndMark) &&
        Load<uint16_t>(file, end + kEndCommentSize) == comment) {
      return end;
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Buffer> MoveArchive(std::string_view file, uint64_t new_start) {
  const std::optional<size_t> end = FindEndRecord(file);
  if (!end) return Buffer();
  const absl::Status damaged = Invalid(
      "the zip appended to the model is damaged or in the ZIP64 format");
  const auto directory_size = Load<uint32_t>(file, *end + kEndDirectorySize);
  if (directory_size > *end) return damaged;
  const size_t directory = *end - directory_size;

  std::vector<size_t> offset_fields = {*end + kEndDirectoryOffset};
  size_t entry = directory;
  for (int i = Load<uint16_t>(file, *end + kEndEntryCount); i > 0; --i) {
    if (entry + kEntrySize > *end ||
        !file.substr(entry).starts_with(kEntryMark)) {
      return damaged;
    }
    offset_fields.push_back(entry + kEntryOffset);
    const size_t sizes = entry + kEntryTrailerSizes;
    entry += kEntrySize + Load<uint16_t>(file, sizes) +
             Load<uint16_t>(file, sizes + 2) + Load<uint16_t>(file, sizes + 4);
  }

  // Offsets count from the file's start or, after `cat`, from the zip's.
  const auto stated_directory = Load<uint32_t>(file, offset_fields.front());
  uint32_t first = stated_directory;
  for (const size_t field : offset_fields) {
    first = std::min(first, Load<uint32_t>(file, field));
  }
  if (stated_directory - first > directory) return damaged;
  const size_t start = directory - (stated_directory - first);

  std::string moved(file.substr(start));
  // Past 4 GB only offsets from the zip's own start fit, which readers accept.
  if (new_start + moved.size() > std::numeric_limits<uint32_t>::max()) {
    new_start = 0;
  }
  for (const size_t field : offset_fields) {
    const uint32_t offset = Load<uint32_t>(file, field) - first + new_start;
    std::memcpy(&moved[field - start], &offset, sizeof(offset));
  }
  return Buffer::Own(std::move(moved));
}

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
