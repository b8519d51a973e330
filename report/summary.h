// What a job has to say of its result, as data.

#ifndef QCAST_REPORT_SUMMARY_H_
#define QCAST_REPORT_SUMMARY_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/data_options.h"
#include "evaluate/comparison.h"
#include "improve/accuracy_log.h"
#include "report/model_info.h"

namespace qcast {

struct Summary {
  // A model in a .litertlm or .task file.
  struct Section {
    std::string model_type;
    std::optional<Mode> mode;  // None if it stays as it is.
    int64_t source_size_bytes = 0;
    int64_t size_bytes = 0;
    std::optional<double> sqnr_db;  // Of its worst output, if it had data.
  };
  // Weights that have not got the format that was asked for.
  struct Fallback {
    int subgraph = 0;
    std::string type;
    std::string name;  // Of the operator's result.
    std::string reason;
  };
  // A model that the same job could write.
  struct Plan {
    std::string flags;   // To add.
    double sqnr_db = 0;  // Of the worst output.
    std::optional<double> predicted_speed;
    int64_t size_bytes = 0;
  };

  Mode mode = Mode::kDynamic;
  int64_t source_size_bytes = 0;
  ModelInfo model;
  // Of calibration, and the range that each float input had in it.
  int64_t samples = 0;
  std::vector<ForInput<Range>> input_ranges;
  // As a multiple of the source's, for the first signature. Nothing for a
  // target without times.
  std::optional<double> predicted_speed;
  // What the options and the target leave open, for the report's advice.
  bool may_use_float = true;
  bool may_use_int16 = true;
  std::vector<Fallback> fallbacks;
  // For a container, all else but the sizes is of the last of these.
  std::vector<Section> sections;
  AccuracyLog accuracy;
  // The result against the float model, if there are samples.
  std::optional<Comparison> check;
  // The same on synthetic samples, if there are no others.
  std::optional<Comparison> synthetic_check;
  std::vector<Plan> plans;  // For a report. The first is the model itself.
  std::vector<std::string> warnings;
  bool wrote_samples = false;  // They are texts by the float model.
};

}  // namespace qcast

#endif  // QCAST_REPORT_SUMMARY_H_
