// qcast's entry points, one for each command. None writes a file: they return
// content for WriteFiles. A status with the code kFailedPrecondition means that
// the options do not go together.

#ifndef QCAST_PIPELINE_PIPELINE_H_
#define QCAST_PIPELINE_PIPELINE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "calibrate/statistics.h"
#include "pipeline/model_file.h"
#include "pipeline/options.h"
#include "report/summary.h"

namespace qcast {

struct Quantized {
  std::vector<Buffer> pieces;  // Of the file.
  Summary summary;
  std::string recipe;  // JSON, with which QuantizeModel does the same again.
};

absl::StatusOr<Quantized> QuantizeModel(const ModelFile& input,
                                        const QuantizeOptions& options);

struct Calibrated {
  Calibration calibration;  // For EncodeRanges.
  std::vector<std::string> warnings;
};

absl::StatusOr<Calibrated> CalibrateModel(const ModelFile& input,
                                          const CalibrateOptions& options);

// Normalizes and optimizes only. The result computes what the model did.
absl::StatusOr<Quantized> OptimizeModel(const ModelFile& input,
                                        const GraphOptions& options,
                                        Emit emit = Emit::kTflite);

// The summary is of the quantized model, and has a check.
absl::StatusOr<Summary> CompareModels(const ModelFile& float_model,
                                      const ModelFile& quantized_model,
                                      const CompareOptions& options);

// The raw outputs, by name, with the samples along their first axis.
absl::StatusOr<std::vector<Tensor>> RunModel(
    const ModelFile& input, RunOptions options,
    std::vector<std::string>* warnings = nullptr);

// With a target, it also says which operators would not run there.
absl::StatusOr<ModelInfo> InspectModel(const ModelFile& input,
                                       const Target* target = nullptr);
// For people to read: large constants are left out.
absl::StatusOr<std::string> ModelToMlir(const ModelFile& input);

}  // namespace qcast

#endif  // QCAST_PIPELINE_PIPELINE_H_
