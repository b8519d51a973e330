// A detector's mAP.

#include <algorithm>
#include <cmath>

#include "evaluate/metrics/canvas.h"
#include "evaluate/metrics/class_numbering.h"
#include "evaluate/metrics/detector_head.h"
#include "evaluate/metrics/task.h"
#include "ir/convert.h"

namespace qcast {
namespace {

// Applications show the boxes from about this score on.
constexpr double kConfident = 0.25;

std::vector<Detection> Confident(std::vector<Detection> detections) {
  std::erase_if(detections,
                [](const Detection& one) { return one.score < kConfident; });
  return detections;
}

std::vector<TrueBox> AsTruth(const std::vector<Detection>& detections) {
  std::vector<TrueBox> truths;
  // No model gets credit for more boxes than these, so the rest are ignored.
  for (const Detection& one : Confident(detections))
    truths.push_back({one.box, one.category,
                      truths.size() >= AveragePrecision::kMostDetections});
  return truths;
}

// What one model's mAP lacks in a picture, if the other is right.
double Shortfall(const std::vector<Detection>& right,
                 const std::vector<Detection>& other) {
  AveragePrecision precision;
  precision.AddPicture(AsTruth(right), other);
  const double mean = precision.Mean([](int64_t) { return true; });
  return std::isnan(mean) ? 0 : 1 - mean;
}

absl::StatusOr<std::vector<Anchor>> LoadAnchors(const std::string& path,
                                                const NamedArrays& named) {
  QCAST_ASSIGN_OR_RETURN(const Tensor array, ReadArray(path, named));
  QCAST_REQUIRE(
      array.rank() > 1 && array.shape.back() == 4 && array.num_elements() > 0,
      path, " has the shape ", ToString(array.shape),
      ". Give a row for each anchor: its centre's y and x, height and width.");
  QCAST_ASSIGN_OR_RETURN(const Tensor values, ToFloat32(array));
  const auto rows = values.data.As<Anchor>().first(array.num_elements() / 4);
  return std::vector<Anchor>(rows.begin(), rows.end());
}

class BoxScorer final : public Scorer {
 public:
  BoxScorer(Canvas canvas, std::vector<Anchor> anchors,
            std::shared_ptr<const Annotations> labels)
      : canvas_(std::move(canvas)),
        anchors_(std::move(anchors)),
        labels_(std::move(labels)) {}

  absl::StatusOr<Scored> Add(const Results& results,
                             const Annotation* label) override {
    QCAST_ASSIGN_OR_RETURN(Picture picture, Read(results, label));
    const auto& [expected, actual] = picture.detections;
    const double difference =
        (Shortfall(expected, actual) + Shortfall(actual, expected)) / 2;
    return Scored{[this, picture] { pictures_.push_back(picture); },
                  difference};
  }

  absl::Status Conclude(TaskScore& score) override {
    score.reading = pictures_[0].head;
    if (labels_) {
      ClassVotes votes;
      for (const Picture& picture : pictures_)
        votes.Add(picture.truths, picture.detections[0]);
      QCAST_ASSIGN_OR_RETURN(numbering_, votes.Choose(labels_->categories));
      absl::StrAppend(&score.reading, "; ", numbering_->description);
    }
    for (int side = 0; side < 2; ++side) {
      for (const auto& [head, id, truths, detections] : pictures_)
        precisions_[side].AddPicture(truths, Renumbered(detections[side]), id);
      precisions_[side].Rank();
    }
    return absl::OkStatus();
  }

  Both<double> Values(const Counts& counts) const override {
    return {precisions_[0].Mean(counts), precisions_[1].Mean(counts)};
  }

  absl::Status Show(const Results& results, const Annotation* label,
                    TaskScore::Example& example) const override {
    QCAST_ASSIGN_OR_RETURN(const Picture picture, Read(results, label));
    example.of_float.boxes = Renumbered(Confident(picture.detections[0]));
    example.of_quantized.boxes = Renumbered(Confident(picture.detections[1]));
    if (label == nullptr) return absl::OkStatus();
    example.of_labels.emplace();
    for (const TrueBox& truth : picture.truths)
      example.of_labels->boxes.push_back({truth.box, truth.category});
    return absl::OkStatus();
  }

 private:
  struct Picture {
    std::string head;
    int64_t id = 0;
    std::vector<TrueBox> truths;
    Both<std::vector<Detection>> detections;
  };

  absl::StatusOr<Picture> Read(const Results& results,
                               const Annotation* label) const {
    const PictureLayout input = canvas_.LayoutOf(results.sample);
    QCAST_ASSIGN_OR_RETURN(const DetectorHead head,
                           DetectorHead::Of(results.expected, input, anchors_));
    QCAST_ASSIGN_OR_RETURN(
        const DetectorHead other,
        head.is_empty() ? DetectorHead::Of(results.actual, input, anchors_)
                        : head);
    Framing framing;
    if (label != nullptr) {
      QCAST_ASSIGN_OR_RETURN(framing, Framing::Of(label->sample, label->width,
                                                  label->height, input));
    }
    Picture picture = {
        .head = head.name(),
        .detections = {head.Decode(results.expected, framing.picture()),
                       other.Decode(results.actual, framing.picture())}};
    if (label == nullptr) {
      picture.truths = AsTruth(picture.detections[0]);
      return picture;
    }
    picture.id = label->id;
    for (const Annotation::Object& object : label->objects)
      picture.truths.push_back(
          {framing.Map(object.box), object.category, object.is_crowd});
    return picture;
  }

  std::vector<Detection> Renumbered(std::vector<Detection> detections) const {
    if (!numbering_) return detections;
    for (Detection& one : detections)
      one.category = numbering_->label_of(one.category);
    std::erase_if(detections,
                  [](const Detection& one) { return one.category < 0; });
    return detections;
  }

  Canvas canvas_;
  std::vector<Anchor> anchors_;
  std::shared_ptr<const Annotations> labels_;
  std::vector<Picture> pictures_;
  std::optional<ClassNumbering> numbering_;
  Both<AveragePrecision> precisions_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Scorer>> MakeBoxScorer(
    const MetricContext& context) {
  QCAST_ASSIGN_OR_RETURN(Canvas canvas, Canvas::Of(context));
  std::vector<Anchor> anchors;
  if (const std::string& path = context.metric->anchors; !path.empty()) {
    QCAST_ASSIGN_OR_RETURN(anchors, LoadAnchors(path, context.data.arrays));
  }
  return std::make_unique<BoxScorer>(std::move(canvas), std::move(anchors),
                                     context.labels.annotations);
}

}  // namespace qcast
