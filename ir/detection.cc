#include "ir/detection.h"

#include "ir/settings.h"

namespace qcast {

absl::StatusOr<DetectionSettings> DetectionSettings::Of(
    const Attributes& attributes) {
  const auto real = [&](const char* name) {
    return static_cast<float>(Setting(attributes, name));
  };
  DetectionSettings settings = {.is_by_class = real("use_regular_nms") != 0,
                                .least_score = real("nms_score_threshold"),
                                .most_overlap = real("nms_iou_threshold"),
                                .scales = {real("y_scale"), real("x_scale"),
                                           real("h_scale"), real("w_scale")}};
  QCAST_ASSIGN_OR_RETURN(settings.classes,
                         CountSetting(attributes, "num_classes"));
  QCAST_ASSIGN_OR_RETURN(settings.detections,
                         CountSetting(attributes, "max_detections", 0));
  QCAST_ASSIGN_OR_RETURN(
      settings.detections_per_class,
      CountSetting(attributes, "detections_per_class", 0, 100));
  QCAST_ASSIGN_OR_RETURN(settings.classes_per_detection,
                         CountSetting(attributes, "max_classes_per_detection"));
  QCAST_REQUIRE(settings.most_overlap > 0 && settings.most_overlap <= 1,
                "its nms_iou_threshold is not above 0 and at most 1");
  return settings;
}

namespace shape_rules {

using enum ElementType;

Result Suppress(const Node& node) {
  const Shape& boxes = node.input(0).shape;
  QCAST_REQUIRE(boxes.size() == 2 && boxes[1] == 4,
                "its boxes are not [count, 4]");
  QCAST_RETURN_IF_ERROR(CheckInput(node, 0, FLOAT32));
  QCAST_RETURN_IF_ERROR(CheckSize(node, 1, boxes[0]));
  for (const int scalar : {2, 3, 4, 5}) {
    QCAST_RETURN_IF_ERROR(CheckSize(node, scalar, 1));
  }
  const Sizes most = node.input(2).Ints();
  if (node.op->code == OpCode::NON_MAX_SUPPRESSION_V4) {
    return std::vector<Sizes>{most, {}};
  }
  QCAST_RETURN_IF_ERROR(CheckOutputs(node, {INT32, FLOAT32, INT32}));
  return std::vector<Sizes>{most, most, {}};
}

Result Detect(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const DetectionSettings settings,
                         DetectionSettings::Of(node.attributes()));
  const Shape& boxes = node.input(0).shape;
  const Shape& scores = node.input(1).shape;
  QCAST_REQUIRE(boxes.size() == 3 && boxes[0] == 1 && boxes[2] >= 4,
                "its boxes are not [1, count, 4]");
  QCAST_REQUIRE((scores == Shape{1, boxes[1], settings.classes} ||
                 scores == Shape{1, boxes[1], settings.classes + 1}),
                "scores of shape ", ToString(scores), " do not fit ", boxes[1],
                " boxes and ", settings.classes, " classes");
  QCAST_RETURN_IF_ERROR(CheckSize(node, 2, int64_t{4} * boxes[1]));
  QCAST_RETURN_IF_ERROR(CheckInput(node, 0, FLOAT32));
  QCAST_RETURN_IF_ERROR(
      CheckOutputs(node, {FLOAT32, FLOAT32, FLOAT32, FLOAT32}));
  const int64_t rows =
      int64_t{settings.detections} * settings.classes_per_detection;
  return std::vector<Sizes>{{1, rows, 4}, {1, rows}, {1, rows}, {1}};
}

}  // namespace shape_rules
}  // namespace qcast
