// From statistics to the range that each tensor is to be quantized to.

#ifndef QCAST_REWRITE_RANGES_H_
#define QCAST_REWRITE_RANGES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "calibrate/estimators.h"
#include "calibrate/statistics.h"
#include "ir/graph.h"

namespace qcast {

struct TensorRange {
  bool is_known() const { return !chosen.empty(); }
  // Pinned, and not by the model.
  bool is_given() const { return is_pinned && !cast_type; }

  Range chosen;
  Range observed;
  // The user or the model's author gave it, so neighbours do not change it.
  bool is_pinned = false;
  // The type of the model's own cast that makes or takes the tensor.
  std::optional<UniformType> cast_type;
  bool has_sentinel = false;
  // Its huge values only mask logits, and `chosen` reaches just far
  // enough for that.
  bool is_mask = false;
  // Along its last axis, for a tensor before the first layer. May be empty.
  std::vector<float> column_widths;
};

using GraphRanges = std::vector<TensorRange>;  // By tensor.

struct RangeOptions {
  Estimator estimator = Estimator::kAuto;
  int steps = 255;
  // Whether kAuto may clip values that a consumer could tell apart.
  bool clips = true;
  // Samples whose extremes do not count.
  std::set<int64_t> ignored_samples;
  // By subgraph and tensor: the ranges with the least error at the model's
  // outputs. Where there is one, kAuto clips to that.
  std::map<std::pair<int, TensorId>, Range> fitted;
};

// Takes a range from the model's own casts, else from the calibration, else
// from the min and max stored in the model, else from the operator's inputs.
GraphRanges ChooseRanges(const Model& model, int subgraph,
                         const Calibration& calibration,
                         const RangeOptions& options);

// Whether a model has casts or stored ranges on float activations.
bool BringsRanges(const Model& model);

}  // namespace qcast

#endif  // QCAST_REWRITE_RANGES_H_
