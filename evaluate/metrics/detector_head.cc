#include "evaluate/metrics/detector_head.h"

#include <algorithm>
#include <cmath>

#include "evaluate/metrics/average_precision.h"
#include "evaluate/metrics/canvas.h"
#include "evaluate/metrics/task.h"

namespace qcast {
namespace {

// YOLOv5's settings for measuring mAP.
constexpr double kLeastScore = 0.001;
constexpr double kMostOverlap = 0.6;
constexpr size_t kMostCandidates = 30000;
constexpr size_t kMostBoxes = 300;

// Boxes in shares of the input's size do not reach this far.
constexpr float kLeastPixels = 8;
constexpr int kCocoClasses = 80;
constexpr int kCocoIds = 91;

bool AreShares(const Range& values) {
  constexpr float kStep = 0.02;  // Of a model that came quantized.
  return values.min >= -kStep && values.max <= 1 + kStep;
}

// Whether it has so many axes, after a batch of one.
bool HasAxes(const Tensor& output, int axes) {
  return output.rank() == axes + 1 && output.shape[0] == 1;
}

// Those of the Object Detection API's ssd_anchor_generator, as its MobileNets
// set it: six grids, with sizes from 0.2 to 0.95.
std::vector<Anchor> SsdAnchors(const PictureLayout& input) {
  constexpr int kGrids = 6;
  const auto size = [](int grid) {
    return std::min(0.2F + 0.15F * grid, 1.0F);
  };
  std::vector<Anchor> anchors;
  for (int grid = 0; grid < kGrids; ++grid) {
    const float own = size(grid);
    std::vector<std::pair<float, float>> shapes = {// Sizes and proportions.
                                                   {grid == 0 ? 0.1F : own, 1},
                                                   {own, 2},
                                                   {own, 0.5F}};
    if (grid > 0)
      shapes.insert(
          shapes.end(),
          {{own, 3}, {own, 1 / 3.0F}, {std::sqrt(own * size(grid + 1)), 1}});
    const int stride = 16 << grid;
    const int rows = (input.height + stride - 1) / stride;
    const int columns = (input.width + stride - 1) / stride;
    for (int y = 0; y < rows; ++y) {
      for (int x = 0; x < columns; ++x) {
        for (const auto& [side, ratio] : shapes)
          anchors.push_back({(y + 0.5F) / rows, (x + 0.5F) / columns,
                             side / std::sqrt(ratio), side * std::sqrt(ratio)});
      }
    }
  }
  return anchors;
}

}  // namespace

bool IsDetector(const Subgraph& graph) {
  const std::optional<PictureLayout> input = Canvas::LayoutOf(graph);
  if (!input) return false;
  const Uses uses(graph);
  int64_t cells = 0;  // Of YOLO's three grids.
  for (const int stride : {8, 16, 32})
    cells += int64_t{input->height / stride} * (input->width / stride);
  return std::ranges::any_of(graph.outputs, [&](TensorId id) {
    const Operator* maker = Maker(graph, uses, id);
    if (maker == nullptr) return false;
    if (maker->custom_code == "TFLite_Detection_PostProcess") return true;
    const Tensor& output = graph.tensors[id];
    if (!HasAxes(output, 2)) return false;
    const int64_t rows = output.shape[1];
    const int64_t width = output.shape[2];
    if (graph.outputs.size() == 1)
      return input->height % 32 == 0 && input->width % 32 == 0 &&
             std::min(rows, width) > 4 && (rows == 3 * cells || width == cells);
    return graph.outputs.size() == 2 && width == 4 &&
           (maker->code == OpCode::LOGISTIC ||
            rows == std::ssize(SsdAnchors(*input)));
  });
}

Range DetectorHead::Columns::Span(const Outputs& outputs) const {
  Range span;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      span.min = std::min(span.min, at(outputs, row, column));
      span.max = std::max(span.max, at(outputs, row, column));
    }
  }
  return span;
}

double DetectorHead::Columns::Mean(const Outputs& outputs,
                                   int64_t column) const {
  double sum = 0;
  for (int64_t row = 0; row < rows; ++row) sum += at(outputs, row, column);
  return sum / static_cast<double>(rows);
}

bool DetectorHead::Columns::AreWhole(const Outputs& outputs) const {
  for (int64_t row = 0; row < rows; ++row) {
    if (at(outputs, row) != std::floor(at(outputs, row))) return false;
  }
  return true;
}

bool DetectorHead::Columns::AreCorners(const Outputs& outputs) const {
  for (int64_t row = 0; row < rows; ++row) {
    if (at(outputs, row, 0) > at(outputs, row, 2) ||
        at(outputs, row, 1) > at(outputs, row, 3))
      return false;
  }
  return true;
}

// Lists of boxes, classes and scores. With a count they are TensorFlow's, whose
// converters differ in their order.
bool DetectorHead::TakeLists(const Outputs& outputs) {
  std::vector<Columns> lists;
  std::optional<int> count;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (HasAxes(outputs[i], 1) && outputs[i].shape[1] == boxes_.rows) {
      lists.push_back({i, boxes_.rows});
    } else if (outputs[i].num_elements() == 1) {
      count = i;
    }
  }
  if (lists.size() != 2) return false;
  count_ = count;
  if (count) {
    const float valid = outputs[*count].values<float>()[0];
    if (valid >= 0 && valid < static_cast<float>(boxes_.rows))
      boxes_.rows = lists[0].rows = lists[1].rows = std::lround(valid);
  }
  if (!AreShares(lists[1].Span(outputs)) ||
      (AreShares(lists[0].Span(outputs)) && !lists[0].AreWhole(outputs)))
    std::swap(lists[0], lists[1]);
  classes_ = lists[0];
  scores_ = lists[1];
  name_ = count ? "SSD's detections" : "boxes, classes and scores";
  box_form_ = count ? Boxes::kCornersYFirst : Boxes::kCorners;
  suppresses_ = !count;
  return true;
}

// Beside the boxes, a score for each class.
bool DetectorHead::TakeScores(const Outputs& outputs) {
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const Tensor& output = outputs[i];
    if (i == boxes_.output || !(HasAxes(output, 1) || HasAxes(output, 2)) ||
        output.shape[1] != boxes_.rows || output.num_elements() == 0)
      continue;
    scores_ = {i, boxes_.rows, NumElements(output.shape, 2)};
    if (!AreShares(scores_.Span(outputs))) score_form_ = Scores::kSigmoid;
    return true;
  }
  return false;
}

void DetectorHead::TakeBoxes(const Outputs& outputs, bool has_anchors) {
  const bool has_logits = score_form_ != Scores::kShares;
  // Most boxes hold nothing, so a class for that stands out.
  const auto is_background = [&](int64_t column) {
    return scores_.width > 1 &&
           scores_.Mean(outputs, column) > (has_logits ? 0 : 0.5);
  };
  if (has_anchors || boxes_.Part(2, 2).Span(outputs).min < -0.5F) {
    name_ = "SSD's offsets from anchors";
    box_form_ = Boxes::kOffsets;
    if (scores_.width == kCocoIds || is_background(0))
      scores_ = scores_.Part(1, scores_.width - 1);
  } else if (has_logits && AreShares(boxes_.Span(outputs))) {
    name_ = "DETR's queries";
    suppresses_ = false;
    if (is_background(scores_.width - 1)) score_form_ = Scores::kSoftmax;
  } else if (!boxes_.AreCorners(outputs)) {
    name_ = "centres and sizes, with scores";
  } else if (boxes_.Span(outputs).max > kLeastPixels) {
    name_ = "corners, x first, with scores";
    box_form_ = Boxes::kCorners;
  } else {
    name_ = "corners, y first, with scores";
    box_form_ = Boxes::kCornersYFirst;
  }
}

bool DetectorHead::TakeYolo(const Outputs& outputs) {
  const auto head = std::ranges::find_if(
      outputs, [](const Tensor& output) { return HasAxes(output, 2); });
  if (head == outputs.end()) return false;
  const int64_t rows = std::max(head->shape[1], head->shape[2]);
  const int64_t width = std::min(head->shape[1], head->shape[2]);
  const bool is_transposed = head->shape[1] < head->shape[2];
  Columns all = {static_cast<int>(head - outputs.begin()), rows, width,
                 is_transposed ? 1 : width, is_transposed ? rows : 1};
  // A segmenter's rows end in a weight for each prototype of a mask.
  if (outputs.size() == 2) {
    const Tensor& other = outputs[1 - all.output];
    if (HasAxes(other, 3))
      all.width -= std::min(other.shape[1], other.shape[3]);
  }
  const bool has_objectness =
      !is_transposed && all.width > 5 && all.width != 4 + kCocoClasses;
  if (all.width <= 4) return false;
  boxes_ = all.Part(0, 4);
  scores_ = all.Part(4, all.width - 4);
  if (all.width == 6 && all.Part(5, 1).AreWhole(outputs) &&
      boxes_.AreCorners(outputs)) {
    name_ = "rows of corners, score and class";
    box_form_ = Boxes::kCorners;
    scores_.width = 1;
    classes_ = all.Part(5, 1);
    suppresses_ = false;
    return true;
  }
  name_ = has_objectness ? "YOLOv5's rows" : "YOLOv8's columns";
  if (has_objectness) {
    objectness_ = all.Part(4, 1);
    scores_ = all.Part(5, all.width - 5);
  }
  // Neither logits nor the logarithms of sizes.
  return AreShares(all.Part(4, all.width - 4).Span(outputs)) &&
         boxes_.Part(2, 2).Span(outputs).min >= -0.5F;
}

absl::StatusOr<DetectorHead> DetectorHead::Of(
    const Outputs& outputs, const PictureLayout& input,
    const std::vector<Anchor>& anchors) {
  DetectorHead head;
  bool is_read = false;
  for (int i = 0; i < std::ssize(outputs) && !is_read; ++i) {
    if (!HasAxes(outputs[i], 2) || outputs[i].shape[2] != 4) continue;
    head.boxes_ = {i, outputs[i].shape[1], 4};
    is_read = head.TakeLists(outputs);
    if (is_read || !head.TakeScores(outputs)) continue;
    // With four classes, the scores have the shape of boxes.
    if (head.scores_.width == 4 && head.scores_.output > i &&
        head.boxes_.Mean(outputs, 2) < head.scores_.Mean(outputs, 2) &&
        head.boxes_.Mean(outputs, 0) < head.scores_.Mean(outputs, 0)) {
      head = {};
      continue;
    }
    head.TakeBoxes(outputs, !anchors.empty());
    is_read = true;
  }
  QCAST_REQUIRE(is_read || head.TakeYolo(outputs),
                "mAP needs the boxes and scores of an SSD, a YOLO or a DETR, "
                "and the outputs, of the shapes ",
                ShapesOf(outputs), ", are not those. Choose another --metric.");
  if (head.box_form_ == Boxes::kOffsets) {
    head.anchors_ = anchors.empty() ? SsdAnchors(input) : anchors;
    QCAST_REQUIRE(std::ssize(head.anchors_) == head.boxes_.rows,
                  "the boxes are offsets from ", head.boxes_.rows,
                  " anchors, and ",
                  anchors.empty() ? "the usual SSD" : "--anchors", " has ",
                  head.anchors_.size(), ". Give the model's with --anchors.");
    return head;
  }
  QCAST_REQUIRE(anchors.empty(), "the outputs are ", head.name_,
                ", which need no anchors. Leave out --anchors.");
  if (head.boxes_.Span(outputs).max > kLeastPixels) {
    head.unit_ = {1.0 * input.width, 1.0 * input.height};
    head.name_ += ", in pixels";
  }
  return head;
}

BoundingBox DetectorHead::BoxAt(const Outputs& outputs, int64_t row) const {
  const double a = boxes_.at(outputs, row, 0);
  const double b = boxes_.at(outputs, row, 1);
  const double c = boxes_.at(outputs, row, 2);
  const double d = boxes_.at(outputs, row, 3);
  const auto [x, y] = unit_;
  switch (box_form_) {
    case Boxes::kCentres:
      return BoundingBox::Around({a / x, b / y}, c / x, d / y);
    case Boxes::kCorners:
      return {a / x, b / y, c / x, d / y};
    case Boxes::kCornersYFirst:
      return {b / x, a / y, d / x, c / y};
    case Boxes::kOffsets:
      break;
  }
  // Faster R-CNN's coding, with the usual factors.
  const auto [centre_y, centre_x, height, width] = anchors_[row];
  return BoundingBox::Around(
      {centre_x + b / 10 * width, centre_y + a / 10 * height},
      width * std::exp(d / 5), height * std::exp(c / 5));
}

void DetectorHead::AddClasses(
    const Outputs& outputs, int64_t row,
    std::vector<std::pair<int64_t, Detection>>& found) const {
  const auto at = [&](int64_t k) -> double {
    return scores_.at(outputs, row, k);
  };
  const auto add = [&](int64_t category, double score) {
    if (score > kLeastScore) found.push_back({row, {{}, category, score}});
  };
  if (classes_) {
    const float category = classes_->at(outputs, row);
    if (std::abs(category) < 1e9) add(std::lround(category), at(0));
  } else if (score_form_ == Scores::kSoftmax) {
    // The last class is for no object.
    int64_t best = 0;
    for (int64_t k = 1; k + 1 < scores_.width; ++k)
      best = at(k) > at(best) ? k : best;
    double sum = 0;
    for (int64_t k = 0; k < scores_.width; ++k)
      sum += std::exp(at(k) - at(best));
    add(best, 1 / sum);
  } else {
    const double object = objectness_ ? objectness_->at(outputs, row) : 1;
    for (int64_t k = 0; k < scores_.width && object > kLeastScore; ++k)
      add(k, score_form_ == Scores::kSigmoid ? 1 / (1 + std::exp(-at(k)))
                                             : object * at(k));
  }
}

std::vector<Detection> DetectorHead::Decode(const Outputs& outputs,
                                            const BoundingBox& picture) const {
  const double rows =
      count_ ? std::min<double>(outputs[*count_].values<float>()[0],
                                outputs[scores_.output].num_elements())
             : static_cast<double>(boxes_.rows);
  std::vector<std::pair<int64_t, Detection>> found;  // With their rows.
  for (int row = 0; row + 0.5 < rows; ++row) AddClasses(outputs, row, found);
  std::ranges::stable_sort(found, std::greater(),
                           [](const auto& one) { return one.second.score; });
  found.resize(std::min(found.size(), kMostCandidates));
  std::vector<Detection> kept;
  for (auto& [row, one] : found) {
    one.box = BoxAt(outputs, row);
    if (suppresses_ && kept.size() == kMostBoxes) break;
    const auto hides = [&one](const Detection& better) {
      return better.category == one.category &&
             Overlap(one.box, better.box) > kMostOverlap;
    };
    if (!suppresses_ || std::ranges::none_of(kept, hides)) kept.push_back(one);
  }
  if (!count_) kept.resize(std::min(kept.size(), kMostBoxes));
  for (auto& [box, category, score] : kept) {
    box = {std::max(box.left, picture.left), std::max(box.top, picture.top),
           std::min(box.right, picture.right),
           std::min(box.bottom, picture.bottom)};
  }
  std::erase_if(kept, [](const Detection& one) {
    return !(one.box.width() > 0 && one.box.height() > 0);
  });
  return kept;
}

}  // namespace qcast
