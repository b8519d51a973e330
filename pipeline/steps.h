// Steps that several entry points share. Not part of the public interface.

#ifndef QCAST_PIPELINE_STEPS_H_
#define QCAST_PIPELINE_STEPS_H_

#include <string>
#include <vector>

#include "kernels/program.h"
#include "pipeline/pipeline.h"

namespace qcast {

struct LoadedModel {
  Buffer file;
  Model model;
};

// As it is in the file. Of a container, the largest model.
absl::StatusOr<LoadedModel> ReadModel(const InputFile& input);

// Checked, and in a form that qcast's kernels run as LiteRT runs the original.
absl::StatusOr<LoadedModel> ReadRunnableModel(const InputFile& input);
absl::StatusOr<LoadedModel> ParseRunnableModel(const Buffer& file,
                                               const std::string& name);

Program MakeProgram(Model model, const RunOptions& options);

// For `run` and `compare`: only the reference kernels follow TFLite Micro to
// the last bit.
RunOptions ForResults(RunOptions options);

// Whether the data is text for a Decoder that has no encoder.
bool HasTexts(const Model& model, const DataOptions& data);

// SurveyData, which the labels help if there are any.
absl::StatusOr<std::vector<std::string>> Survey(const Model& model,
                                                RunOptions& run,
                                                const std::string& labels = "");

// `run` and `compare` take the first signature that has data. This warns if
// there are others.
absl::Status WarnOfOtherSignatures(const Model& model, const DataOptions& data,
                                   std::vector<std::string>& warnings);

// Fixes the shapes that the options give or the target needs, then optimizes.
absl::Status OptimizeGraph(Model& model, const GraphOptions& options);

// Normalizes a runnable model, then, unless `stage` ends before that,
// optimizes.
absl::StatusOr<Model> PrepareGraph(Model model, const GraphOptions& options,
                                   Stage stage = Stage::kOptimized);

struct InputPlace {
  int subgraph;
  int position;
};

// The inputs that a flag names, in every entry point that has one. An empty
// name stands for a lone input.
absl::StatusOr<std::vector<InputPlace>> FindInputs(const Model& model,
                                                   const std::string& name,
                                                   const char* flag);

// Finalizes and serializes `model`, and describes it in the summary.
absl::Status Package(Model& model, const LoadedModel& source, Emit emit,
                     Quantized& result);

}  // namespace qcast

#endif  // QCAST_PIPELINE_STEPS_H_
