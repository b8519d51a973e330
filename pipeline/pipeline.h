// qcast's entry points, one for each command. None writes a file: they return
// content for WriteFiles. A status with the code kFailedPrecondition means that
// the options do not go together.

#ifndef QCAST_PIPELINE_PIPELINE_H_
#define QCAST_PIPELINE_PIPELINE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "calibrate/statistics.h"
#include "pipeline/options.h"
#include "report/summary.h"

namespace qcast {

struct Quantized {
  std::vector<Buffer> pieces;  // Of the file.
  Summary summary;
  std::string recipe;  // JSON, with which QuantizeModel does the same again.
};

absl::StatusOr<Quantized> QuantizeModel(const std::string& path,
                                        const QuantizeOptions& options);

struct Calibrated {
  Calibration calibration;  // For EncodeRanges.
  std::vector<std::string> warnings;
};

absl::StatusOr<Calibrated> CalibrateModel(const std::string& path,
                                          const CalibrateOptions& options);

// Normalizes and optimizes only. The result computes what the model did.
absl::StatusOr<Quantized> OptimizeModel(const std::string& path,
                                        const GraphOptions& options);

// The summary is of the quantized model, and has a check.
absl::StatusOr<Summary> CompareModels(const std::string& float_path,
                                      const std::string& quantized_path,
                                      const CompareOptions& options);

// The raw outputs, by name, with the samples along their first axis.
absl::StatusOr<std::vector<Tensor>> RunModel(
    const std::string& path, RunOptions options,
    std::vector<std::string>* warnings = nullptr);

// With a target, it also says which operators would not run there.
absl::StatusOr<ModelInfo> InspectModel(const std::string& path,
                                       const Target* target = nullptr);
absl::StatusOr<std::string> ModelToMlir(const std::string& path);

}  // namespace qcast

#endif  // QCAST_PIPELINE_PIPELINE_H_
