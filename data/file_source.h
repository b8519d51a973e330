// Samples in files: pictures, sounds, NumPy arrays or raw .bin.

#ifndef QCAST_DATA_FILE_SOURCE_H_
#define QCAST_DATA_FILE_SOURCE_H_

#include <memory>
#include <string>
#include <vector>

#include "data/npy.h"
#include "data/source.h"

namespace qcast {

// By a path's extension.
enum class FileKind {
  kOther,
  kPicture,
  kNpy,
  kSound,
  kRaw,
  kTable,
  kUnread,  // A picture or a sound in a format that qcast does not read.
};
FileKind KindOf(const std::string& path);

// The files that may be samples: those below a folder, or else `path` itself.
absl::StatusOr<std::vector<std::string>> ListFiles(const std::string& path);
// The same, of those that are wanted.
absl::StatusOr<std::vector<std::string>> ListFiles(
    const std::string& path, bool (*is_wanted)(const std::string&));

// Samples along the first axis of an array.
absl::StatusOr<std::unique_ptr<Source>> ArraySource(const std::string& path,
                                                    NpyReader array,
                                                    const Destination& to);

// As many samples as a raw .bin file holds.
absl::StatusOr<std::unique_ptr<Source>> RawSource(const std::string& path,
                                                  const Destination& to);

// The files below a folder, in sorted order; or one picture or sound.
absl::StatusOr<std::unique_ptr<Source>> FileSource(const std::string& path,
                                                   const Destination& to);

}  // namespace qcast

#endif  // QCAST_DATA_FILE_SOURCE_H_
