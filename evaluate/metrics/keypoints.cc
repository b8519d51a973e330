// The mean distance of keypoints, as a share of the input's longer side.

#include <algorithm>
#include <cmath>

#include "evaluate/metrics/canvas.h"
#include "evaluate/metrics/task.h"
#include "ir/convert.h"

namespace qcast {
namespace {

// Coordinates in shares of a size do not reach this far.
constexpr float kLeastKeypointPixels = 4;

// Those that are labelled, by number, in shares of the input's size.
using Keypoints = std::map<int, Point>;

// Where an output holds the points.
class KeypointHead {
 public:
  // `count` is how many the labels have, or zero.
  static std::optional<KeypointHead> Of(const Tensor& output,
                                        const PictureLayout& input, int count) {
    KeypointHead head;
    const Shape& shape = output.shape;
    const auto size = static_cast<int>(output.num_elements());
    if (size == 0 || (shape.size() > 1 && shape[0] != 1)) return std::nullopt;
    if (shape.size() == 4 && shape[1] > 1 && shape[2] > 1) {
      head.heatmaps_ = input.channels_first
                           ? PictureLayout{shape[2], shape[3], shape[1], true}
                           : PictureLayout{shape[1], shape[2], shape[3]};
      head.count_ = head.heatmaps_->channels;
    } else {
      head.width_ = WidthOf(shape, count);
      if (head.width_ < 2 || head.width_ > 5 || size % head.width_ != 0)
        return std::nullopt;
      head.count_ = size / head.width_;
      head.is_y_first_ = shape.size() == 4 && shape[3] == 3;  // MoveNet's.
      float most = 0;
      for (const auto& [k, point] : head.Read(output))
        most = std::max<float>(most, std::max(point.x, point.y));
      if (most > kLeastKeypointPixels)
        head.unit_ = {1.0 * input.width, 1.0 * input.height};
    }
    if (count > 0 && head.count_ != count) return std::nullopt;
    return head;
  }

  std::string name() const {
    return heatmaps_ ? absl::StrCat("the peaks of ", count_, " heatmaps")
                     : absl::StrCat(count_, " points of ", width_, " values, ",
                                    is_y_first_ ? "y" : "x", " first",
                                    unit_.x > 1 ? ", in pixels" : "");
  }

  Keypoints Read(const Tensor& output) const {
    Keypoints points;
    const std::span<const float> values = output.values<float>();
    for (int k = 0; k < count_; ++k) {
      if (heatmaps_) {
        points[k] = Peak(values, k);
        continue;
      }
      const float* own = &values[int64_t{k} * width_];
      points[k] = {own[is_y_first_ ? 1 : 0] / unit_.x,
                   own[is_y_first_ ? 0 : 1] / unit_.y};
    }
    return points;
  }

 private:
  // MediaPipe's flat lists have x, y and z; its 39 of a pose have two more.
  static int WidthOf(const Shape& shape, int count) {
    const auto size = static_cast<int>(NumElements(shape));
    if (shape.empty() || shape.back() != size)
      return shape.empty() ? 0 : shape.back();
    if (count > 0) return size / count;
    return size == 39 * 5 ? 5 : size % 3 == 0 ? 3 : 2;
  }

  Point Peak(std::span<const float> values, int k) const {
    const PictureLayout& grid = *heatmaps_;
    const int64_t cells = int64_t{grid.width} * grid.height;
    const auto at = [&](int64_t i) {
      return values[grid.channels_first ? k * cells + i : i * count_ + k];
    };
    int64_t best = 0;
    for (int64_t i = 1; i < cells; ++i) best = at(i) > at(best) ? i : best;
    const auto [row, column] = std::div(best, int64_t{grid.width});
    return {(column + 0.5) / grid.width, (row + 0.5) / grid.height};
  }

  int count_ = 0;
  int width_ = 0;
  bool is_y_first_ = false;
  Point unit_ = {1, 1};
  std::optional<PictureLayout> heatmaps_;
};

// Over the points of the truth. None is further off than the input is long.
double SumOfDistances(const Keypoints& truth, const Keypoints& found,
                      const PictureLayout& input) {
  double sum = 0;
  for (const auto& [k, point] : truth) {
    const double distance =
        std::hypot((found.at(k).x - point.x) * input.width,
                   (found.at(k).y - point.y) * input.height) /
        std::max(input.width, input.height);
    sum += distance < 1 ? distance : 1;
  }
  return sum;
}

// Rows of x, y and perhaps a visibility.
absl::StatusOr<Annotation::Object> ObjectOf(const Tensor& array,
                                            const Framing& framing) {
  QCAST_REQUIRE(
      array.rank() == 2 && (array.shape[1] == 2 || array.shape[1] == 3),
      "its label has the shape ", ToString(array.shape),
      ". Give a row for each keypoint: x, y and perhaps a visibility.");
  QCAST_ASSIGN_OR_RETURN(const Tensor rows, ToFloat32(array));
  Annotation::Object object = {.keypoint_count = array.shape[0]};
  bool in_pixels = false;
  for (int k = 0; k < object.keypoint_count; ++k) {
    const float* row = &rows.values<float>()[int64_t{k} * array.shape[1]];
    if (std::isnan(row[0] + row[1]) || (array.shape[1] == 3 && row[2] <= 0))
      continue;
    object.keypoints[k] = {row[0], row[1]};
    in_pixels = in_pixels || std::max(row[0], row[1]) > kLeastKeypointPixels;
  }
  for (auto& [k, point] : object.keypoints) {
    if (in_pixels)
      point = {point.x / framing.width(), point.y / framing.height()};
  }
  return object;
}

class KeypointScorer final : public MeanScorer {
 public:
  explicit KeypointScorer(Canvas canvas) : canvas_(std::move(canvas)) {}

  absl::StatusOr<Scored> Add(const Results& results,
                             const Annotation* label) override {
    QCAST_ASSIGN_OR_RETURN(const Pose pose, Read(results, label));
    const PictureLayout input = canvas_.LayoutOf(results.sample);
    const auto& [expected, actual] = pose.found;
    const Sums sums = {{SumOfDistances(pose.truth, expected, input),
                        SumOfDistances(pose.truth, actual, input)},
                       static_cast<double>(pose.truth.size())};
    return Scored{[this, sums, head = pose.head] {
                    sums_.push_back(sums);
                    if (sums.weight > 0) head_ = head;
                  },
                  SumOfDistances(expected, actual, input) /
                      static_cast<double>(expected.size())};
  }

  absl::Status Conclude(TaskScore& score) override {
    score.reading = head_;
    return absl::OkStatus();
  }

  absl::Status Show(const Results& results, const Annotation* label,
                    TaskScore::Example& example) const override {
    QCAST_ASSIGN_OR_RETURN(const Pose pose, Read(results, label));
    const auto answer = [](const Keypoints& points) {
      TaskScore::Answer shown;
      for (const auto& [k, point] : points) shown.points.push_back(point);
      return shown;
    };
    example.of_float = answer(pose.found[0]);
    example.of_quantized = answer(pose.found[1]);
    if (label != nullptr) example.of_labels = answer(pose.truth);
    return absl::OkStatus();
  }

 private:
  struct Pose {
    std::string head;
    Both<Keypoints> found;
    Keypoints truth;
  };

  static absl::StatusOr<Pose> Find(const Results& results,
                                   const PictureLayout& input, int count) {
    for (size_t i = 0; i < results.expected.size(); ++i) {
      if (const auto head = KeypointHead::Of(results.expected[i], input, count))
        return Pose{
            head->name(),
            {head->Read(results.expected[i]), head->Read(results.actual[i])}};
    }
    return Invalid("no output holds ",
                   count > 0 ? absl::StrCat("the labels' ", count, " ") : "",
                   "keypoints: they have the shapes ",
                   ShapesOf(results.expected), ". Check --metric",
                   count > 0 ? " and the labels." : ".");
  }

  absl::StatusOr<Pose> Read(const Results& results,
                            const Annotation* label) const {
    const PictureLayout input = canvas_.LayoutOf(results.sample);
    if (label == nullptr) {
      QCAST_ASSIGN_OR_RETURN(Pose pose, Find(results, input, 0));
      pose.truth = pose.found[0];
      return pose;
    }
    QCAST_ASSIGN_OR_RETURN(
        const Framing framing,
        Framing::Of(label->sample, label->width, label->height, input));
    std::vector<Annotation::Object> objects = label->objects;
    if (label->array.is_constant()) {
      QCAST_ASSIGN_OR_RETURN(objects.emplace_back(),
                             ObjectOf(label->array, framing));
    }
    std::erase_if(objects,
                  [](const auto& one) { return one.keypoints.empty(); });
    if (objects.empty()) return Pose();
    const int count = objects[0].keypoint_count;
    QCAST_ASSIGN_OR_RETURN(Pose pose, Find(results, input, count));
    // Of several people, the model is held to the one that it has found.
    double nearest = Range::kInfinity;
    for (Annotation::Object& object : objects) {
      QCAST_REQUIRE(object.keypoint_count == count, "its labels have ", count,
                    " and ", object.keypoint_count,
                    " keypoints. Give each object the same number.");
      for (auto& [k, point] : object.keypoints) point = framing.Map(point);
      const double distance =
          SumOfDistances(object.keypoints, pose.found[0], input) /
          static_cast<double>(object.keypoints.size());
      if (distance < nearest) pose.truth = object.keypoints;
      nearest = std::min(nearest, distance);
    }
    return pose;
  }

  Canvas canvas_;
  std::string head_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Scorer>> MakeKeypointScorer(
    const MetricContext& context) {
  QCAST_ASSIGN_OR_RETURN(Canvas canvas, Canvas::Of(context));
  return std::make_unique<KeypointScorer>(std::move(canvas));
}

}  // namespace qcast
