#ifndef QCAST_DATA_ZIP_WRITER_H_
#define QCAST_DATA_ZIP_WRITER_H_

#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/status.h"

namespace qcast {

struct ZipMember {
  std::string name;
  std::vector<Buffer> pieces;
};

// An uncompressed zip. Equal members give equal files.
absl::StatusOr<Buffer> EncodeZip(const std::vector<ZipMember>& members);

}  // namespace qcast

#endif  // QCAST_DATA_ZIP_WRITER_H_
