// The metric by which the user judges a model.

#ifndef QCAST_EVALUATE_METRIC_OPTIONS_H_
#define QCAST_EVALUATE_METRIC_OPTIONS_H_

#include <optional>
#include <string>

namespace qcast {

enum class MetricKind { kTop1, kMap, kMiou, kKeypoints, kCosine, kWer };

// As --metric spells it.
const char* ToString(MetricKind kind);

struct MetricOptions {
  // By default the labels or the outputs decide, where they leave no doubt.
  std::optional<MetricKind> kind;
  std::string vocabulary;  // A file, for a CTC model.
  std::string anchors;     // A .npy, for an SSD that does not decode its boxes.
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_METRIC_OPTIONS_H_
