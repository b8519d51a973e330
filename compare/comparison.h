// Running a float model and a quantized one side by side.

#ifndef QCAST_COMPARE_COMPARISON_H_
#define QCAST_COMPARE_COMPARISON_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "calibrate/dataset.h"
#include "compare/metrics.h"
#include "kernels/program.h"

namespace qcast {

struct ComparisonOptions {
  // Compare inner tensors too, where the two models name them alike.
  bool with_layers = false;
  // The class of each sample, by its index. May be empty.
  std::vector<int64_t> labels;
  StateOptions state;
  ParallelOptions parallel;
};

struct Comparison {
  struct Output {
    std::string name;
    ErrorSums error;
    // The share of the float output's energy that differs between samples.
    double variation = 1;
  };
  // The error that has built up at an operator's output.
  struct Layer {
    std::string name;
    std::string op;
    ErrorSums error;
  };
  // Top-1, by the first output.
  struct Accuracy {
    double of_float;
    double of_quantized;
  };

  int64_t samples = 0;
  std::vector<Output> outputs;
  std::vector<Layer> layers;
  double top1_agreement = 0;
  std::optional<Accuracy> accuracy;
};

// Every sample is for `entry`, an entry point of the float model.
absl::StatusOr<Comparison> ComparePrograms(const Program& reference,
                                           const Program& quantized,
                                           const EntryPoint& entry,
                                           SampleStream& samples,
                                           const ComparisonOptions& options);

// Class numbers, or one-hot rows, from a .npy or a lone array in an .npz.
absl::StatusOr<std::vector<int64_t>> LoadLabels(const std::string& path);

}  // namespace qcast

#endif  // QCAST_COMPARE_COMPARISON_H_
