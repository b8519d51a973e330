// MediaPipe's own operators, with their settings and shape rules.

#ifndef QCAST_IR_MEDIAPIPE_H_
#define QCAST_IR_MEDIAPIPE_H_

#include <vector>

#include "ir/shape_rules.h"

namespace qcast {

// Of Landmarks2TransformMatrix: a picture of the box around some landmarks,
// turned so that the line from `left` to `right` lies at an angle.
struct Crop {
  // Checks that the node's input has these landmarks.
  static absl::StatusOr<Crop> Of(const Node& node);

  std::vector<int> landmarks;
  int left = 0;
  int right = 0;
  double angle = 0;
  int width = 0;
  int height = 0;
  // How much larger than the box the picture's view is.
  double scale_x = 0;
  double scale_y = 0;
};

namespace shape_rules {

Result PoolWithPlaces(const Node& node);
Result Unpool(const Node& node);
Result CropMatrix(const Node& node);
Result MoveLandmarks(const Node& node);
Result Warp(const Node& node);

}  // namespace shape_rules
}  // namespace qcast

#endif  // QCAST_IR_MEDIAPIPE_H_
