// Bytes on a disk, of which only those that are asked for are read.

#ifndef QCAST_DATA_STORED_BYTES_H_
#define QCAST_DATA_STORED_BYTES_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "base/status.h"

namespace qcast {

struct StoredBytes {
  std::string name;  // Within a zip.
  uint64_t size = 0;
  // Fills the whole of its buffer, or fails. One thread at a time. Compressed
  // bytes cost all those before them, so rising offsets are fastest.
  std::function<absl::Status(uint64_t offset, char* to, size_t count)> read;
};

absl::StatusOr<StoredBytes> OpenBytes(const InputFile& input);

// A member's checksum is compared when it has been read from end to end.
absl::StatusOr<std::vector<StoredBytes>> OpenZipMembers(const InputFile& input);

absl::Status Damaged(const std::string& cause = "it ends early");

}  // namespace qcast

#endif  // QCAST_DATA_STORED_BYTES_H_
