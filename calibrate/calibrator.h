#ifndef QCAST_CALIBRATE_CALIBRATOR_H_
#define QCAST_CALIBRATE_CALIBRATOR_H_

#include <set>
#include <string>

#include "calibrate/dataset.h"
#include "calibrate/statistics.h"
#include "kernels/program.h"

namespace qcast {

struct CalibratorOptions {
  bool with_histograms = true;
  size_t max_reservoir_samples = 128;
  StateOptions state;
  ParallelOptions parallel;
};

// Streams the samples through all of the program that can run, and observes
// every float tensor that it computes.
absl::StatusOr<Calibration> Observe(const Program& program,
                                    SampleStream& samples,
                                    const CalibratorOptions& options);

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
