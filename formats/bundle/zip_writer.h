#ifndef QCAST_FORMATS_BUNDLE_ZIP_WRITER_H_
#define QCAST_FORMATS_BUNDLE_ZIP_WRITER_H_

#include <zip.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/buffer.h"

namespace qcast {

// Makes a zip of uncompressed members, in memory.
class ZipWriter {
 public:
  ZipWriter();

  // Members are numbered from zero.
  absl::Status Add(const std::string& name, const std::vector<Buffer>& content);

  // For dates, comments and the like.
  zip_t* archive() const { return archive_.get(); }

  absl::StatusOr<std::string> Finish() &&;

 private:
  std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> file_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_;
  std::vector<Buffer> pieces_;  // libzip reads them when the archive closes.
};

}  // namespace qcast

#endif  // QCAST_FORMATS_BUNDLE_ZIP_WRITER_H_
