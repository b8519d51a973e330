// A segmenter's mean intersection over union.

#include <algorithm>
#include <cmath>

#include "evaluate/metrics/canvas.h"
#include "evaluate/metrics/task.h"
#include "ir/op_description.h"

namespace qcast {
namespace {

constexpr int kIgnored = 255;
constexpr int kOutside = -1;

// How many pixels have each true class and each found one.
using Confusion = std::map<std::pair<int, int>, int64_t>;

// The grid of an output that has classes, or scores for them, at each place.
std::optional<PictureLayout> GridOf(const Shape& shape,
                                    const PictureLayout& input) {
  if (shape.size() < 3 || shape.size() > 4 || shape[0] != 1 ||
      NumElements(shape) == 0)
    return std::nullopt;
  if (shape.size() == 3) return PictureLayout{shape[1], shape[2], 1};
  const auto skew = [&](double height, double width) {
    return std::abs(std::log(height / width * input.width / input.height));
  };
  const double last = skew(shape[1], shape[2]);
  const double first = skew(shape[2], shape[3]);
  return first < last || (first == last && input.channels_first)
             ? PictureLayout{shape[2], shape[3], shape[1], true}
             : PictureLayout{shape[1], shape[2], shape[3]};
}

// A lone channel holds class numbers, a probability or a logit.
Mask ClassesOf(const Tensor& output, const PictureLayout& grid,
               bool holds_logits) {
  const std::span<const float> values = output.values<float>();
  const int64_t count = int64_t{grid.width} * grid.height;
  const int64_t step = grid.channels_first ? count : 1;
  Mask mask = {grid.width, grid.height, std::vector<int>(count)};
  for (int64_t i = 0; i < count; ++i) {
    const float* scores = &values[grid.channels_first ? i : i * grid.channels];
    int& best = mask.classes[i];
    for (int k = 1; k < grid.channels; ++k)
      best = scores[k * step] > scores[best * step] ? k : best;
    if (grid.channels == 1 && *scores > 0)
      best = holds_logits ? 1 : std::lrint(std::min(*scores, 1e9F));
  }
  return mask;
}

// `at` is in shares of its size.
int ClassAt(const Mask& mask, Point at) {
  if (!(at.x >= 0 && at.x < 1 && at.y >= 0 && at.y < 1)) return kOutside;
  return mask.at(static_cast<int>(at.x * mask.width),
                 static_cast<int>(at.y * mask.height));
}

Point Centre(const Mask& mask, int x, int y) {
  return {(x + 0.5) / mask.width, (y + 0.5) / mask.height};
}

// Each pixel of the truth that the model sees counts once.
Confusion Compare(const Mask& truth, const Framing& framing,
                  const Mask& found) {
  Confusion confusion;
  auto last = confusion.end();  // Neighbours are mostly alike.
  for (int y = 0; y < truth.height; ++y) {
    for (int x = 0; x < truth.width; ++x) {
      const std::pair pair(truth.at(x, y),
                           ClassAt(found, framing.Map(Centre(truth, x, y))));
      if (pair.first < 0 || pair.second == kOutside) continue;
      if (last == confusion.end() || last->first != pair)
        last = confusion.try_emplace(pair).first;
      ++last->second;
    }
  }
  return confusion;
}

// Over the classes that the truth holds.
double MeanIou(const Confusion& confusion) {
  struct Areas {
    double truth = 0;
    double found = 0;
    double both = 0;
  };
  std::map<int, Areas> classes;
  for (const auto& [pair, pixels] : confusion) {
    const auto area = static_cast<double>(pixels);
    classes[pair.first].truth += area;
    classes[pair.second].found += area;
    if (pair.first == pair.second) classes[pair.first].both += area;
  }
  double sum = 0;
  double count = 0;
  for (const auto& [k, areas] : classes) {
    if (areas.truth == 0) continue;
    sum += areas.both / (areas.truth + areas.found - areas.both);
    ++count;
  }
  return sum / count;
}

// A colour for each class. Class 0 and ignored pixels stay clear.
std::string Coloured(const Mask& mask, std::optional<int> ignored) {
  constexpr uint8_t kColours[][3] = {
      {230, 25, 75},  {60, 180, 75},  {255, 225, 25}, {0, 130, 200},
      {245, 130, 48}, {145, 30, 180}, {70, 240, 240}, {240, 50, 230},
      {210, 245, 60}, {0, 128, 128},  {170, 110, 40}};
  Pixels pixels;
  pixels.Allocate(mask.width, mask.height);
  for (int y = 0; y < mask.height; ++y) {
    for (int x = 0; x < mask.width; ++x) {
      const int k = mask.at(x, y);
      if (k <= 0 || k == ignored) continue;
      std::ranges::copy(kColours[(k - 1) % std::size(kColours)],
                        pixels.at(x, y));
      pixels.at(x, y)[3] = 255;
    }
  }
  return EncodePng(pixels);
}

class MaskScorer final : public Scorer {
 public:
  explicit MaskScorer(Canvas canvas) : canvas_(std::move(canvas)) {}

  absl::StatusOr<Scored> Add(const Results& results,
                             const Annotation* label) override {
    QCAST_ASSIGN_OR_RETURN(const Picture picture, Read(results, label));
    const auto& [expected, actual] = picture.found;
    const Both<Confusion> confusions = {
        Compare(picture.truth, picture.framing, expected),
        Compare(picture.truth, picture.framing, actual)};
    for (const auto& [pair, pixels] : confusions[0]) {
      QCAST_REQUIRE(picture.classes == 0 || pair.first < picture.classes ||
                        pair.first == kIgnored,
                    "its mask has the class ", pair.first,
                    ", and the model has ", picture.classes,
                    ". Number the classes as the model does, and give pixels "
                    "to ignore 255.");
    }
    // A class of a few pixels would decide one picture's mIoU.
    int64_t changed = 0;
    for (size_t i = 0; i < actual.classes.size(); ++i)
      changed += actual.classes[i] == expected.classes[i] ? 0 : 1;
    return Scored{[this, confusions, classes = picture.classes] {
                    confusions_.push_back(confusions);
                    classes_ = std::max(classes_, classes);
                  },
                  Share::Of(changed, std::ssize(actual.classes)).value};
  }

  absl::Status Conclude(TaskScore& score) override {
    score.reading = classes_ == 0
                        ? "a class for each pixel"
                        : absl::StrCat(classes_, " classes for each pixel");
    if (!score.has_labels || classes_ > kIgnored) return absl::OkStatus();
    // Masks of one object are mostly saved in black and white.
    white_is_one_ = classes_ <= 2;
    for (const auto& [of_float, of_quantized] : confusions_) {
      for (const auto& [pair, pixels] : of_float) {
        if ((pair.first != 0 && pair.first != kIgnored) || pair.second > 1)
          white_is_one_ = false;
      }
    }
    if (white_is_one_) {
      score.reading += "; 255 is class 1";
    } else {
      ignored_ = kIgnored;
    }
    return absl::OkStatus();
  }

  Both<double> Values(const Counts& counts) const override {
    Both<Confusion> total;
    for (int64_t i = 0; i < std::ssize(confusions_); ++i) {
      for (int side = 0; side < 2 && counts(i); ++side) {
        for (const auto& [pair, pixels] : confusions_[i][side]) {
          if (pair.first != ignored_)
            total[side][{Meant(pair.first), pair.second}] += pixels;
        }
      }
    }
    return {MeanIou(total[0]), MeanIou(total[1])};
  }

  absl::Status Show(const Results& results, const Annotation* label,
                    TaskScore::Example& example) const override {
    if (example.picture.empty()) return absl::OkStatus();
    QCAST_ASSIGN_OR_RETURN(const Picture picture, Read(results, label));
    example.of_float.mask = Coloured(picture.found[0], {});
    example.of_quantized.mask = Coloured(picture.found[1], {});
    if (label == nullptr) return absl::OkStatus();
    Mask shown = {example.width, example.height};
    for (int y = 0; y < shown.height; ++y) {
      for (int x = 0; x < shown.width; ++x)
        shown.classes.push_back(Meant(ClassAt(
            picture.truth, picture.framing.Unmap(Centre(shown, x, y)))));
    }
    example.of_labels = {.mask = Coloured(shown, ignored_)};
    return absl::OkStatus();
  }

 private:
  struct Picture {
    Both<Mask> found;
    int classes = 0;  // Zero if the output does not show how many.
    Mask truth;
    Framing framing;
  };

  int Meant(int label) const {
    return white_is_one_ && label == kIgnored ? 1 : label;
  }

  absl::StatusOr<Picture> Read(const Results& results,
                               const Annotation* label) const {
    const PictureLayout input = canvas_.LayoutOf(results.sample);
    const auto output =
        std::ranges::find_if(results.expected, [&](const Tensor& one) {
          return GridOf(one.shape, input).has_value();
        });
    QCAST_REQUIRE(output != results.expected.end(),
                  "mIoU needs an output with a class or scores for each pixel, "
                  "and the outputs have the shapes ",
                  ShapesOf(results.expected), ". Choose another --metric.");
    const PictureLayout grid = *GridOf(output->shape, input);
    Picture picture = {.classes = grid.channels};
    bool holds_logits = false;
    if (grid.channels == 1) {
      const std::span<const float> values = output->values<float>();
      const auto [low, high] = std::ranges::minmax(values);
      const bool are_whole = std::ranges::all_of(
          values, [](float value) { return value == std::floor(value); });
      holds_logits = low < 0 || (high > 1 && !are_whole);
      picture.classes = holds_logits || !are_whole ? 2 : 0;
    }
    picture.found = {
        ClassesOf(*output, grid, holds_logits),
        ClassesOf(results.actual[output - results.expected.begin()], grid,
                  holds_logits)};
    if (label == nullptr) {
      picture.truth = picture.found[0];
      return picture;
    }
    QCAST_ASSIGN_OR_RETURN(picture.truth, LoadMask(*label));
    QCAST_ASSIGN_OR_RETURN(picture.framing,
                           Framing::Of(label->sample, picture.truth.width,
                                       picture.truth.height, input));
    return picture;
  }

  Canvas canvas_;
  int classes_ = 0;
  bool white_is_one_ = false;
  std::optional<int> ignored_;
  std::vector<Both<Confusion>> confusions_;  // By sample.
};

}  // namespace

// It ends in a softmax, an index of the largest, or scores that are scaled up
// to the input's size. Few channels may as well be colours or a depth.
bool IsSegmenter(const Subgraph& graph) {
  const std::optional<PictureLayout> input = Canvas::LayoutOf(graph);
  if (!input || graph.outputs.size() != 1) return false;
  const auto grid = GridOf(graph.tensors[graph.outputs[0]].shape, *input);
  if (!grid || grid->height != input->height || grid->width != input->width ||
      std::min(grid->height, grid->width) < 2)
    return false;
  const Operator* maker = Maker(graph, Uses(graph), graph.outputs[0]);
  const OpDescription* description =
      maker != nullptr ? FindDescription(maker->code) : nullptr;
  return (description != nullptr && description->ranks_input) ||
         (input->channels == 3 && grid->channels > Pixels::kRgba &&
          maker != nullptr && maker->code == OpCode::RESIZE_BILINEAR);
}

absl::StatusOr<std::unique_ptr<Scorer>> MakeMaskScorer(
    const MetricContext& context) {
  QCAST_ASSIGN_OR_RETURN(Canvas canvas, Canvas::Of(context));
  return std::make_unique<MaskScorer>(std::move(canvas));
}

}  // namespace qcast
