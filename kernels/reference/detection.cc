// Non-maximum suppression. Of boxes with equal scores, the first wins.

#include "ir/detection.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <tuple>

#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

struct Box {
  // The corners may come in either order.
  static Box At(const float* corners) {
    return {std::min(corners[0], corners[2]), std::min(corners[1], corners[3]),
            std::max(corners[0], corners[2]), std::max(corners[1], corners[3])};
  }

  float area() const {
    return std::max(bottom - top, 0.0F) * std::max(right - left, 0.0F);
  }

  float top, left, bottom, right;
};

// The intersection over the union.
float Overlap(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const Box both = {std::max(a.top, b.top), std::max(a.left, b.left),
                    std::min(a.bottom, b.bottom), std::min(a.right, b.right)};
  return both.area() / (a.area() + b.area() - both.area());
}

struct Candidate {
  bool operator<(const Candidate& other) const {
    return std::tie(score, other.label, other.box) <
           std::tie(other.score, label, box);
  }

  float score = 0;
  int64_t box = 0;
  int label = 0;
  size_t compared = 0;  // With so many of the chosen boxes.
};

// V5 also lowers the scores of the boxes that overlap a chosen one only a bit.
absl::Status Suppress(const Node& node) {
  const auto box = [&](const Candidate& candidate) {
    return Box::At(node.input(0).as<float>() + 4 * candidate.box);
  };
  const float most_overlap = *node.input(3).as<float>();
  const float least_score = *node.input(4).as<float>();
  const float sigma = node.has_input(5) ? *node.input(5).as<float>() : 0;
  QCAST_REQUIRE(sigma >= 0, "its sigma is negative");
  std::priority_queue<Candidate> queue;
  for (int64_t i = 0; const float score : node.input(1).floats()) {
    if (score > least_score) queue.push({score, i});
    ++i;
  }
  const size_t most = std::min<size_t>(queue.size(), node.output().size());
  std::vector<Candidate> chosen;
  while (chosen.size() < most && !queue.empty()) {
    Candidate next = queue.top();
    queue.pop();
    const float before = next.score;
    bool is_alive = true;
    for (size_t i = chosen.size(); is_alive && i-- > next.compared;) {
      const float overlap = Overlap(box(next), box(chosen[i]));
      if (sigma > 0) next.score *= std::exp(-0.5F / sigma * overlap * overlap);
      is_alive = overlap < most_overlap && next.score > least_score;
    }
    if (!is_alive) continue;
    next.compared = chosen.size();
    if (next.score == before) chosen.push_back(next);
    // As in LiteRT, even a chosen box returns, until it meets itself.
    queue.push(next);
  }
  StoreInts({std::ssize(chosen)}, *node.outputs.back());
  chosen.resize(node.output().size());
  std::vector<int64_t> indices(chosen.size());
  std::ranges::transform(chosen, indices.begin(), &Candidate::box);
  StoreInts(indices, node.output());
  if (node.has_input(5)) {
    std::ranges::transform(chosen, node.output(1).as<float>(),
                           &Candidate::score);
  }
  return absl::OkStatus();
}

// The best first. Unlike std::sort, a heap stays in bounds if a score is NaN.
void SortByScore(std::vector<Candidate>& candidates) {
  std::make_heap(candidates.begin(), candidates.end());
  std::sort_heap(candidates.begin(), candidates.end());
  std::ranges::reverse(candidates);
}

// TFLite_Detection_PostProcess on one picture.
class Detector {
 public:
  Detector(const Node& node, const DetectionSettings& settings)
      : node_(node), settings_(settings) {
    for (int64_t i = 0; i < node.input(0).shape[1]; ++i) {
      boxes_.push_back(
          Decode(node.input(0).as<float>() + i * node.input(0).shape[2],
                 node.input(2).as<float>() + 4 * i));
    }
  }

  // LiteRT leaves some of the unused rows as they were. Here they are zero.
  void Run() const {
    for (const Operand* output : node_.outputs)
      std::ranges::fill(output->floats(), 0);
    const std::vector<Candidate> found =
        settings_.is_by_class ? ByClass() : Together();
    *node_.output(3).as<float>() = static_cast<float>(found.size());
    for (int64_t i = 0; i < std::ssize(found); ++i) {
      if (settings_.is_by_class) {
        Write(found[i], i);
        continue;
      }
      const std::vector<Candidate> labels = LabelsOf(found[i].box);
      for (int k = 0;
           k < std::min(settings_.classes_per_detection, settings_.classes);
           ++k) {
        Write(labels[k], i * settings_.classes_per_detection + k);
      }
    }
  }

 private:
  // Both are y, x, height and width.
  Box Decode(const float* code, const float* anchor) const {
    const auto centre = [&](int axis) {
      return static_cast<float>(double{code[axis]} / settings_.scales[axis] *
                                    anchor[axis + 2] +
                                anchor[axis]);
    };
    const auto half = [&](int axis) {
      return static_cast<float>(
          0.5 * std::exp(double{code[axis]} / settings_.scales[axis]) *
          anchor[axis]);
    };
    return {centre(0) - half(2), centre(1) - half(3), centre(0) + half(2),
            centre(1) + half(3)};
  }

  // Without the background, which comes first if it is there.
  std::span<const float> ScoresOf(int64_t box) const {
    const int64_t width = node_.input(1).shape[2];
    return node_.input(1)
        .floats()
        .subspan(box * width, width)
        .last(settings_.classes);
  }

  std::vector<Candidate> LabelsOf(int64_t box) const {
    std::vector<Candidate> labels;
    for (int label = 0; const float score : ScoresOf(box))
      labels.push_back({score, box, label++});
    SortByScore(labels);
    return labels;
  }

  template <typename Score>
  std::vector<Candidate> Choose(int most, int label,
                                const Score& score_of) const {
    std::vector<Candidate> candidates;
    for (int64_t box = 0; box < std::ssize(boxes_); ++box) {
      const float score = score_of(ScoresOf(box));
      if (score >= settings_.least_score)
        candidates.push_back({score, box, label});
    }
    SortByScore(candidates);
    std::vector<Candidate> chosen;
    for (const Candidate& next : candidates) {
      if (std::ssize(chosen) == most) break;
      const auto hides = [&](const Candidate& other) {
        return Overlap(boxes_[other.box], boxes_[next.box]) >
               settings_.most_overlap;
      };
      if (std::ranges::none_of(chosen, hides)) chosen.push_back(next);
    }
    return chosen;
  }

  std::vector<Candidate> Together() const {
    return Choose(settings_.detections, 0,
                  [](auto scores) { return std::ranges::max(scores); });
  }

  std::vector<Candidate> ByClass() const {
    std::vector<Candidate> all;
    const int most =
        std::min(settings_.detections_per_class, settings_.detections);
    for (int label = 0; label < settings_.classes; ++label) {
      std::ranges::copy(
          Choose(most, label, [&](auto scores) { return scores[label]; }),
          std::back_inserter(all));
    }
    SortByScore(all);
    all.resize(std::min<size_t>(all.size(), settings_.detections));
    return all;
  }

  void Write(const Candidate& found, int64_t row) const {
    const auto& [top, left, bottom, right] = boxes_[found.box];
    std::ranges::copy(std::array{top, left, bottom, right},
                      node_.output(0).as<float>() + 4 * row);
    node_.output(1).as<float>()[row] = static_cast<float>(found.label);
    node_.output(2).as<float>()[row] = found.score;
  }

  const Node& node_;
  DetectionSettings settings_;
  std::vector<Box> boxes_;
};

absl::Status Detect(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const DetectionSettings settings,
                         DetectionSettings::Of(node.attributes()));
  Detector(node, settings).Run();
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> DetectionKernels() {
  using enum OpCode;
  return {{NON_MAX_SUPPRESSION_V4, Suppress},
          {NON_MAX_SUPPRESSION_V5, Suppress},
          {DETECTION_POSTPROCESS, Detect}};
}

}  // namespace qcast::reference
