#ifndef QCAST_CALIBRATE_CALIBRATOR_H_
#define QCAST_CALIBRATE_CALIBRATOR_H_

#include <set>
#include <string>
#include <vector>

#include "calibrate/statistics.h"
#include "data/dataset.h"
#include "data/sample_runner.h"
#include "kernels/program.h"

namespace qcast {

struct CalibratorOptions {
  bool with_histograms = true;
  bool counts_every_value = false;  // As a GPU does, and not just a share.
  bool with_channels = false;
  size_t max_reservoir_samples = 256;
  StateOptions state;
  ParallelOptions parallel;
  // If it has any, only these tensors of the samples' own subgraph count.
  std::set<TensorId> only;
};

// Whether the extremes along its last axis are worth keeping.
bool HasChannels(const Tensor& declared, const Operand& value);

// How many samples a reservoir has room for, up to `limit`. It depends on the
// model alone, so that every shard has the same. Samples in memory share a
// cache that is empty.
size_t ReservoirCapacity(const Model& model, size_t limit,
                         bool has_empty_caches = false);

// The statistics of the samples that one thread has run.
class Collector {
 public:
  Collector(const Program& program, const CalibratorOptions& options);

  // Returns false if the tensor counts and has a NaN.
  bool Observe(const Sample& sample, int subgraph, TensorId id,
               const Operand& operand);

  absl::Status Run(Sample& sample);

  // Runs each sample, and commits it to the reservoir.
  Worker AsWorker(Reservoir& reservoir);

  TensorStatistics& statistics(int subgraph, TensorId id) {
    return statistics_[subgraph][id];
  }

  void AddTo(Calibration& calibration) const;

 private:
  const Model& model_;
  SampleRunner runner_;
  const CalibratorOptions& options_;
  std::vector<std::vector<TensorStatistics>> statistics_;
  // By subgraph and tensor: what a fused activation lets through.
  std::vector<std::vector<Range>> limits_;
};

// For collectors to add to.
Calibration StartCalibration(const Program& program,
                             const SampleStream& samples,
                             const CalibratorOptions& options);

// Streams the samples through all of the program that can run, and observes
// every float tensor that it computes.
absl::StatusOr<Calibration> Observe(const Program& program,
                                    SampleStream& samples,
                                    const CalibratorOptions& options);

// Fails if there are several samples, and all are the same.
absl::Status CheckSamplesDiffer(const Calibration& calibration);

// A sample with an input far beyond those of nearly all others.
struct WildSample {
  int64_t index;
  std::string input;
  float magnitude;
  float usual_magnitude;
};
std::vector<WildSample> FindWildSamples(const Model& model,
                                        const Calibration& calibration);

}  // namespace qcast

#endif  // QCAST_CALIBRATE_CALIBRATOR_H_
