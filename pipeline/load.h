// Reading a model of any format.

#ifndef QCAST_PIPELINE_LOAD_H_
#define QCAST_PIPELINE_LOAD_H_

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "pipeline/model_file.h"

namespace qcast {

struct LoadedModel {
  // Of the file and its parameters together.
  int64_t size() const;
  std::string Hash() const;

  Buffer file;
  Model model;
  std::vector<Buffer> params;
};

// As it is in the file. Of a container, the largest model.
absl::StatusOr<LoadedModel> ReadModel(const ModelFile& input);

// Checked, and in a form that qcast's kernels run as LiteRT runs the original.
absl::StatusOr<LoadedModel> ReadRunnableModel(const ModelFile& input);
absl::StatusOr<LoadedModel> ParseRunnableModel(const Buffer& file,
                                               const std::string& name);

// A sentence on --params, if the model takes a layer's weights as an input.
std::string ParamsHint(const LoadedModel& source);

}  // namespace qcast

#endif  // QCAST_PIPELINE_LOAD_H_
