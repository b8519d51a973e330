// The options of the entry points in pipeline/. Each is named as its flag is.

#ifndef QCAST_PIPELINE_OPTIONS_H_
#define QCAST_PIPELINE_OPTIONS_H_

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "calibrate/estimators.h"
#include "data/run_options.h"
#include "evaluate/error_sums.h"
#include "evaluate/metric_options.h"
#include "improve/effort.h"
#include "rewrite/plan.h"

namespace qcast {

// kC makes the same bytes as kTflite, for EncodeCArray.
enum class Emit { kTflite, kQdq, kMlir, kC, kStablehlo, kStablehloQdq };

inline bool IsStablehlo(Emit emit) {
  return emit == Emit::kStablehlo || emit == Emit::kStablehloQdq;
}

// The points of the main job at which its graph can be printed.
enum class Stage { kNormalized, kOptimized, kCalibrated, kCasts, kFused };

// What shapes the float graph. A ranges file fits best with the same options.
struct GraphOptions {
  std::vector<ForInput<Shape>> input_shapes;
  StorageType activations = StorageType::Int8();
  Target target = DefaultTarget();
  // Replace, where it can be, an operator that the target has only in float.
  bool integer_only = false;
  // Fix a batch size that LiteRT would leave open. The entry points set this.
  bool for_xla = false;
};

struct CalibrateOptions {
  RunOptions run;
  GraphOptions graph;
  Effort effort = Effort::kDefault;
};

struct QuantizeOptions {
  bool has_budget() const { return min_sqnr.value_or(0) != 0 || max_drop; }
  // Whether a result must not be poor. A lower `min_sqnr` allows it to be.
  bool has_floor() const {
    return min_sqnr.value_or(kPoorSqnrDb) >= kPoorSqnrDb;
  }
  std::optional<int64_t> MaxBytes(int64_t source_bytes) const {
    if (!max_size) return std::nullopt;
    return std::min(*max_size <= 1
                        ? *max_size * static_cast<double>(source_bytes)
                        : *max_size,
                    0x1p62);
  }

  RunOptions run;
  GraphOptions graph;
  Effort effort = Effort::kDefault;
  // By default static if there are data or ranges, else dynamic.
  std::optional<Mode> mode;
  WeightFormat weights;  // With the block and the granularity.
  Estimator estimator = Estimator::kAuto;
  // In static mode the target's by default, unless `float_io` is set.
  std::optional<StorageType> io;
  bool float_io = false;
  std::vector<ForInput<Range>> input_ranges;
  std::vector<ForInput<Range>> output_ranges;  // `input` names an output.
  std::vector<std::string> keep_float;
  bool strict = false;
  std::vector<std::string> ranges;  // Files to merge.
  std::optional<double> min_sqnr;   // In dB, for every output.
  std::optional<double> max_drop;   // In points of the metric.
  std::string labels;               // As in CompareOptions.
  // What a model's file loses by a metric of the caller's. If set, `max_drop`
  // bounds this instead.
  std::function<double(const std::vector<Buffer>& pieces)> metric_drop;
  // In bytes; up to one, as a share of the source's size.
  std::optional<double> max_size;
  std::string recipe;  // A file, or a name; or empty.
  // What `recipe` and `ranges` name, where that is in memory.
  Contents contents;
  // The options that override a saved recipe even at their defaults, by name.
  std::set<std::string> given;
  // Check on all the data and layer by layer, as a report needs.
  bool report = false;
  Emit emit = Emit::kTflite;
  Stage stage = Stage::kFused;  // For Emit::kMlir.
  MetricOptions metric;
  bool elide_weights = false;     // For Emit::kMlir.
  std::optional<double> max_ram;  // In bytes, for TFLite Micro's arena.
};

struct CompareOptions {
  RunOptions run;
  std::string labels;  // A file or a folder; or empty.
  MetricOptions metric;
};

}  // namespace qcast

#endif  // QCAST_PIPELINE_OPTIONS_H_
