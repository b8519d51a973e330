#ifndef QCAST_CALIBRATE_COLLECTOR_H_
#define QCAST_CALIBRATE_COLLECTOR_H_

#include <vector>

#include "calibrate/calibrator.h"
#include "data/sample_runner.h"

namespace qcast {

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
};

// For collectors to add to.
Calibration StartCalibration(const Program& program,
                             const SampleStream& samples,
                             const CalibratorOptions& options);

}  // namespace qcast

#endif  // QCAST_CALIBRATE_COLLECTOR_H_
