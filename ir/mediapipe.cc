#include "ir/mediapipe.h"

#include "ir/settings.h"

namespace qcast {
namespace {

constexpr int kMatrixSize = 4 * 4;

}  // namespace

absl::StatusOr<Crop> Crop::Of(const Node& node) {
  const Attributes& attributes = node.attributes();
  Crop crop = {.angle = Setting(attributes, "target_rotation_radians"),
               .scale_x = Setting(attributes, "scale_x"),
               .scale_y = Setting(attributes, "scale_y")};
  QCAST_ASSIGN_OR_RETURN(crop.left,
                         CountSetting(attributes, "left_rotation_idx", 0));
  QCAST_ASSIGN_OR_RETURN(crop.right,
                         CountSetting(attributes, "right_rotation_idx", 0));
  QCAST_ASSIGN_OR_RETURN(crop.width, CountSetting(attributes, "output_width"));
  QCAST_ASSIGN_OR_RETURN(crop.height,
                         CountSetting(attributes, "output_height"));
  const auto count = static_cast<int>(node.input(0).size() / 3);
  QCAST_REQUIRE(crop.left < count && crop.right < count,
                "its input lacks the landmarks that give the rotation");
  const auto subset = attributes.settings.find("subset_idxs");
  QCAST_REQUIRE(subset != attributes.settings.end() && !subset->second.empty(),
                "its subset of landmarks is empty");
  for (const double index : subset->second) {
    QCAST_REQUIRE(index >= 0 && index < count, "its input has no landmark ",
                  index);
    crop.landmarks.push_back(static_cast<int>(index));
  }
  return crop;
}

namespace shape_rules {

Result PoolWithPlaces(const Node& node) {
  const Attributes& attributes = node.attributes();
  QCAST_REQUIRE(
      int64_t{attributes.filter_height} * attributes.filter_width <= 1 << 24,
      "its window has more places than a float can count");
  QCAST_ASSIGN_OR_RETURN(const auto shapes, Pool(node));
  return std::vector<Sizes>(2, shapes[0]);
}

Result Unpool(const Node& node) {
  const Shape& image = node.input(0).shape;
  const Attributes& attributes = node.attributes();
  QCAST_REQUIRE(image.size() == 4 && node.input(1).shape == image,
                "it needs two images of one shape");
  QCAST_REQUIRE(attributes.filter_height > 0 && attributes.filter_width > 0 &&
                    attributes.stride_h > 0 && attributes.stride_w > 0,
                "its filter and its strides make no valid window");
  return One({image[0], int64_t{image[1]} * attributes.filter_height,
              int64_t{image[2]} * attributes.filter_width, image[3]});
}

Result CropMatrix(const Node& node) {
  QCAST_RETURN_IF_ERROR(Crop::Of(node).status());
  return One({1, 4, 4});
}

Result MoveLandmarks(const Node& node) {
  const Shape& shape = node.input(0).shape;
  QCAST_REQUIRE(shape.size() == 3 && (shape[2] == 2 || shape[2] == 3),
                "its landmarks are not [1, count, 2] or [1, count, 3]");
  QCAST_RETURN_IF_ERROR(CheckSize(node, 1, kMatrixSize));
  return SameAsInput(node);
}

Result Warp(const Node& node) {
  const Shape& image = node.input(0).shape;
  QCAST_REQUIRE(image.size() == 4 && image[0] == 1,
                "its input is not one image");
  QCAST_RETURN_IF_ERROR(CheckSize(node, 1, kMatrixSize));
  QCAST_ASSIGN_OR_RETURN(const int height,
                         CountSetting(node.attributes(), "output_height"));
  QCAST_ASSIGN_OR_RETURN(const int width,
                         CountSetting(node.attributes(), "output_width"));
  return One({1, height, width, image[3]});
}

}  // namespace shape_rules
}  // namespace qcast
