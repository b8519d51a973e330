#include "base/os/read_only_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/os/large.h"

namespace qcast {

absl::StatusOr<ReadOnlyFile> ReadOnlyFile::Open(const std::string& path,
                                                const char* advice) {
  ReadOnlyFile file;
  file.path_ = path;
  // Without O_NONBLOCK, a pipe would wait for its writer.
  const int opened = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (opened < 0) return file.Failure();
  file.descriptor_.reset(new int(opened), [](const int* own) {
    close(*own);
    delete own;
  });
  struct stat info{};
  if (fstat(opened, &info) != 0) return file.Failure();
  QCAST_REQUIRE(S_ISREG(info.st_mode), "cannot read ", path,
                ": it is not a regular file. ", advice);
  file.size_ = info.st_size;
  return file;
}

absl::StatusOr<Buffer> ReadOnlyFile::Map() const {
  if (size_ == 0) return Buffer::Own(std::string());
  void* data = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, *descriptor_, 0);
  if (data == MAP_FAILED) return Failure();
  return AdoptMapping(data, size_);
}

absl::Status ReadOnlyFile::Read(uint64_t offset, char* to, size_t count) const {
  for (size_t done = 0; done < count;) {
    const ssize_t got = pread(*descriptor_, to + done, count - done,
                              static_cast<off_t>(offset + done));
    QCAST_REQUIRE(got != 0, "it ends early");
    QCAST_REQUIRE(got > 0 || errno == EINTR,
                  std::generic_category().message(errno));
    if (got > 0) done += got;
  }
  return absl::OkStatus();
}

absl::Status ReadOnlyFile::Failure() const {
  return Invalid("cannot read ", path_, ": ",
                 std::generic_category().message(errno), ". Check the path.");
}

}  // namespace qcast
