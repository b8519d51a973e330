#ifndef QCAST_BASE_OS_READ_ONLY_FILE_H_
#define QCAST_BASE_OS_READ_ONLY_FILE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "base/buffer.h"
#include "base/status.h"

namespace qcast {

// An open regular file. Copies share it.
class ReadOnlyFile {
 public:
  // `advice` ends the error for a folder, a pipe or a device.
  static absl::StatusOr<ReadOnlyFile> Open(
      const std::string& path, const char* advice = "Check the path.");

  uint64_t size() const { return size_; }

  absl::StatusOr<Buffer> Map() const;

  // Fills the whole of `to`. The message of a failure is only its cause.
  absl::Status Read(uint64_t offset, char* to, size_t count) const;

 private:
  ReadOnlyFile() = default;

  absl::Status Failure() const;

  std::string path_;
  std::shared_ptr<const int> descriptor_;
  uint64_t size_ = 0;
};

}  // namespace qcast

#endif  // QCAST_BASE_OS_READ_ONLY_FILE_H_
