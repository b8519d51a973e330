#ifndef QCAST_PIPELINE_MODEL_FILE_H_
#define QCAST_PIPELINE_MODEL_FILE_H_

#include <concepts>
#include <optional>
#include <string>
#include <utility>

#include "base/os/file.h"

namespace qcast {

// A model to be read.
struct ModelFile : InputFile {
  template <std::convertible_to<InputFile> File>
  ModelFile(const File& file)  // NOLINT: most are one file.
      : InputFile(file) {}
  ModelFile(const std::string& path, const Contents& contents)
      : InputFile(path, contents) {}

  // For StableHLO whose weights are arguments: an .npz or a safetensors file.
  std::optional<InputFile> params;
};

}  // namespace qcast

#endif  // QCAST_PIPELINE_MODEL_FILE_H_
