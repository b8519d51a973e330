// Carries out a request of the program or of Python, and writes its files.

#ifndef QCAST_PIPELINE_COMMAND_H_
#define QCAST_PIPELINE_COMMAND_H_

#include <optional>
#include <string>
#include <vector>

#include "pipeline/pipeline.h"
#include "pipeline/request.h"

namespace qcast {

struct Outcome {
  // The request's output, and any file that goes with it.
  std::vector<OutputFile> products;
  std::vector<OutputFile> other_files;
  std::vector<Tensor> arrays;  // Of `run`.
  std::string text;
  std::string json;
  std::vector<std::string> warnings;
  std::optional<Summary> summary;  // Of the commands that have a report.
};

absl::StatusOr<Outcome> RunCommand(Request request);

}  // namespace qcast

#endif  // QCAST_PIPELINE_COMMAND_H_
