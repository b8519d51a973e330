// Steps that several entry points share. Not part of the public interface.

#ifndef QCAST_PIPELINE_STEPS_H_
#define QCAST_PIPELINE_STEPS_H_

#include <string>
#include <vector>

#include "formats/mlir/mlir_text.h"
#include "kernels/program.h"
#include "pipeline/load.h"
#include "pipeline/pipeline.h"

namespace qcast {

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

// Fails if the source has what that output would lose. Else adds to the options
// what it needs.
absl::Status PrepareOutput(const LoadedModel& source, Emit emit,
                           GraphOptions& options);

// Finalizes and serializes `model`, and describes it in the summary.
absl::Status Package(Model& model, const LoadedModel& source, Emit emit,
                     Quantized& result, const MlirOptions& mlir = {});

}  // namespace qcast

#endif  // QCAST_PIPELINE_STEPS_H_
