// The input that takes a picture, to which boxes, masks and points refer.

#ifndef QCAST_EVALUATE_METRICS_CANVAS_H_
#define QCAST_EVALUATE_METRICS_CANVAS_H_

#include <optional>

#include "data/picture.h"
#include "evaluate/metric.h"

namespace qcast {

class Canvas {
 public:
  static absl::StatusOr<Canvas> Of(const MetricContext& context);

  // As the graph declares it. Nothing if the input may be a sequence.
  static std::optional<PictureLayout> LayoutOf(const Subgraph& graph);
  // With that sample's size.
  PictureLayout LayoutOf(const Sample& sample) const;

  // Adds a small copy of the picture, as the model sees it.
  absl::Status Draw(const Sample& sample, TaskScore::Example& example) const;

 private:
  int input_ = 0;
  FormatOptions format_;
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_METRICS_CANVAS_H_
