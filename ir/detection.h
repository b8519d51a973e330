// The operators that choose among boxes, with their settings and shape rules.

#ifndef QCAST_IR_DETECTION_H_
#define QCAST_IR_DETECTION_H_

#include <array>

#include "ir/shape_rules.h"

namespace qcast {

// Of TFLite_Detection_PostProcess.
struct DetectionSettings {
  static absl::StatusOr<DetectionSettings> Of(const Attributes& attributes);

  int classes = 0;  // Without the background.
  int detections = 0;
  // Either each class is searched for so many boxes of its own, or all classes
  // together, and each box gets so many.
  bool is_by_class = false;
  int detections_per_class = 0;
  int classes_per_detection = 0;
  float least_score = 0;
  float most_overlap = 0;
  std::array<float, 4> scales{};  // Of y, x, height and width.
};

namespace shape_rules {

Result Suppress(const Node& node);
Result Detect(const Node& node);

}  // namespace shape_rules
}  // namespace qcast

#endif  // QCAST_IR_DETECTION_H_
