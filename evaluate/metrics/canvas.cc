#include "evaluate/metrics/canvas.h"

#include <algorithm>
#include <cmath>

#include "data/pixels.h"
#include "ir/convert.h"

namespace qcast {
namespace {

// A picture of other channels than colours, such as a satellite's, has them
// last.
std::optional<PictureLayout> LayoutOfShape(const Shape& shape) {
  if (const auto layout = PictureLayout::Of(shape); layout.ok()) return *layout;
  if (shape.size() != 4 || shape[0] != 1 || NumElements(shape) == 0)
    return std::nullopt;
  return PictureLayout{shape[1], shape[2], shape[3]};
}

// Three axes may as well be a sequence, so four come first.
std::optional<int> FindPicture(const Subgraph& graph) {
  for (const int rank : {4, 3}) {
    for (int i = 0; i < std::ssize(graph.inputs); ++i) {
      const Tensor& input = graph.tensors[graph.inputs[i]];
      if (input.rank() == rank && LayoutOfShape(input.shape)) return i;
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Canvas> Canvas::Of(const MetricContext& context) {
  const std::optional<int> input = FindPicture(context.graph());
  QCAST_REQUIRE(input,
                "boxes, masks and keypoints need a model that takes one "
                "picture at a time. Check --metric and --labels.");
  Canvas canvas;
  canvas.input_ = *input;
  canvas.format_ = context.data.format;
  return canvas;
}

std::optional<PictureLayout> Canvas::LayoutOf(const Subgraph& graph) {
  const std::optional<int> input = FindPicture(graph);
  if (!input) return std::nullopt;
  const Shape& shape = graph.tensors[graph.inputs[*input]].shape;
  return shape.size() == 4 ? LayoutOfShape(shape) : std::nullopt;
}

PictureLayout Canvas::LayoutOf(const Sample& sample) const {
  PictureLayout layout = LayoutOfShape(sample.inputs[input_].shape)
                             .value_or(PictureLayout{1, 1, 0});
  layout.resize = format_.resize;
  return layout;
}

absl::Status Canvas::Draw(const Sample& sample,
                          TaskScore::Example& example) const {
  constexpr int kLongestSide = 320;
  const PictureLayout layout = LayoutOf(sample);
  if (layout.channels == 0) return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(const Tensor input, ToFloat32(sample.inputs[input_]));
  const std::span<const float> values = input.values<float>();
  const int step =
      (std::max(layout.width, layout.height) + kLongestSide - 1) / kLongestSide;
  Pixels pixels;
  pixels.Allocate((layout.width + step - 1) / step,
                  (layout.height + step - 1) / step);
  // However they were scaled, the values then span black to white.
  const auto [low, high] = std::ranges::minmax(values);
  const int64_t count = int64_t{layout.width} * layout.height;
  for (int y = 0; y < pixels.height; ++y) {
    for (int x = 0; x < pixels.width; ++x) {
      const int64_t at = (int64_t{y} * layout.width + x) * step;
      for (int c = 0; c < 3; ++c) {
        const int channel = layout.channels < 3 ? 0 : format_.bgr ? 2 - c : c;
        const float value =
            values[layout.channels_first ? channel * count + at
                                         : at * layout.channels + channel];
        const float share = (value - low) / (high - low);
        pixels.at(x, y)[c] = share > 0 ? std::lround(255 * share) : 0;
      }
      pixels.at(x, y)[3] = 255;
    }
  }
  example.picture = EncodePng(pixels);
  example.width = layout.width;
  example.height = layout.height;
  return absl::OkStatus();
}

}  // namespace qcast
