#ifndef QCAST_BASE_OS_FILE_H_
#define QCAST_BASE_OS_FILE_H_

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/status.h"

namespace qcast {

// Maps a whole file into memory, read-only.
absl::StatusOr<Buffer> MapFile(const std::string& path);

// The contents of files that the caller holds in memory, by their names.
using Contents = std::map<std::string, Buffer>;

// A file to be read.
struct InputFile {
  template <std::convertible_to<std::string> Path>
  InputFile(const Path& path) : path(path) {}  // NOLINT: a path is a file.
  // It is in memory if `contents` has that name.
  InputFile(const std::string& path, const Contents& contents)
      : path(path),
        content(contents.contains(path) ? contents.at(path) : Buffer()) {}

  bool exists() const;
  absl::StatusOr<Buffer> Read() const {
    return content.has_value() ? content : MapFile(path);
  }

  std::string path;
  Buffer content;
};

// The last part of a path, also where a slash ends it.
std::string BaseName(const std::string& path);

// A file to be written. Its content is in pieces so that large ones need not be
// copied together first.
struct OutputFile {
  std::string path;
  std::vector<Buffer> pieces;
  bool is_private = false;  // Its owner alone may read it.
};

// Whether writing one would replace the other, through links too. They need not
// exist.
bool IsSameFile(const std::string& a, const std::string& b);

uint64_t TotalSize(const std::vector<Buffer>& pieces);

// Adds zeros to pieces of that size, and returns the new one: a multiple of
// `alignment`.
uint64_t PadTo(uint64_t alignment, uint64_t size, std::vector<Buffer>& pieces);

// Fails as WriteFiles would, so that a job can stop before it does any work.
absl::Status CheckWritable(const std::string& path);

// Writes every file under a temporary name, then renames them all: a failure
// while writing leaves each path as it was. Standard output is written to, and
// not replaced.
absl::Status WriteFiles(const std::vector<OutputFile>& files);

}  // namespace qcast

#endif  // QCAST_BASE_OS_FILE_H_
