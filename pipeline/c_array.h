// A model as C source, for firmware without a file system.

#ifndef QCAST_PIPELINE_C_ARRAY_H_
#define QCAST_PIPELINE_C_ARRAY_H_

#include <string>
#include <vector>

#include "base/os/file.h"
#include "report/model_info.h"

namespace qcast {

// The header that goes beside a source file. A path that is no C or C++ file's
// gives kFailedPrecondition.
absl::StatusOr<std::string> HeaderPath(const std::string& source_path);

// Fails if a file is there that qcast did not write, as EncodeCArray does.
absl::Status CheckHeaderIsOurs(const std::string& source_path);

// The source file and its header. Each compiles as C11 and as C++11, and their
// identifiers start with the file's name.
absl::StatusOr<std::vector<OutputFile>> EncodeCArray(
    const std::vector<Buffer>& pieces, const ModelInfo& info,
    const std::string& source_path);

}  // namespace qcast

#endif  // QCAST_PIPELINE_C_ARRAY_H_
