// The step that turns data and ranges files into statistics, samples and
// ranges.

#ifndef QCAST_PIPELINE_CALIBRATION_H_
#define QCAST_PIPELINE_CALIBRATION_H_

#include <string>
#include <vector>

#include "improve/candidate.h"
#include "kernels/program.h"
#include "pipeline/load.h"
#include "pipeline/pipeline.h"

namespace qcast {

absl::StatusOr<Calibration> CalibrateGraph(const Program& program,
                                           const RunOptions& options,
                                           Effort effort, bool with_histograms);

// Of operators that could not run, and of wild samples.
std::vector<std::string> CalibrationWarnings(const Program& program,
                                             const Calibration& calibration);

struct NamedCalibration {
  std::string name;  // For messages.
  Calibration calibration;
  bool is_data = false;  // It keeps its samples' indices, as labels need.
};

// In any order, with the same result. The samples of different data sets get
// different indices.
absl::StatusOr<Calibration> MergeCalibrations(
    std::vector<NamedCalibration> parts);

// The parts of QuantizeOptions that this step reads.
struct CalibrationStep {
  RunOptions run;
  Effort effort = Effort::kDefault;
  Estimator estimator = Estimator::kAuto;
  std::vector<std::string> ranges;
  Contents contents;
  std::vector<ForInput<Range>> input_ranges;
  std::vector<ForInput<Range>> output_ranges;
  std::vector<Sample> own_texts;  // In place of data.
};

// Gives a candidate that has its model and options its calibration and ranges.
// Other modes than static get only samples.
absl::Status CalibrateCandidate(const CalibrationStep& step,
                                const LoadedModel& source, Candidate& candidate,
                                Summary& summary);

}  // namespace qcast

#endif  // QCAST_PIPELINE_CALIBRATION_H_
