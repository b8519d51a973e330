// Turning a detector's outputs into boxes.

#ifndef QCAST_EVALUATE_METRICS_DETECTOR_HEAD_H_
#define QCAST_EVALUATE_METRICS_DETECTOR_HEAD_H_

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "data/coordinates.h"
#include "data/picture.h"
#include "ir/graph.h"

namespace qcast {

// The centre's y and x, the height and the width, as shares of the input's.
using Anchor = std::array<float, 4>;

// Where the outputs hold what. No file says so: the shapes and the float
// model's values do.
class DetectorHead {
 public:
  using Outputs = std::vector<Tensor>;

  // Without `anchors`, a head that needs them gets those of TensorFlow's SSD.
  static absl::StatusOr<DetectorHead> Of(const Outputs& outputs,
                                         const PictureLayout& input,
                                         const std::vector<Anchor>& anchors);

  const std::string& name() const { return name_; }
  // Whether those outputs had no box to show their form.
  bool is_empty() const { return boxes_.rows == 0; }

  // The best first, in shares of the input's size, and cut to `picture`.
  std::vector<Detection> Decode(const Outputs& outputs,
                                const BoundingBox& picture) const;

 private:
  // Some columns of an output that has a row for each box.
  struct Columns {
    float at(const Outputs& outputs, int64_t row, int64_t column = 0) const {
      return outputs[output]
          .data.As<float>()[row * row_step + (first + column) * column_step];
    }
    Columns Part(int64_t start, int64_t count) const {
      return {output, rows, count, row_step, column_step, first + start};
    }
    Range Span(const Outputs& outputs) const;
    double Mean(const Outputs& outputs, int64_t column) const;
    bool AreWhole(const Outputs& outputs) const;
    bool AreCorners(const Outputs& outputs) const;

    int output = 0;
    int64_t rows = 0;
    int64_t width = 1;
    int64_t row_step = width;
    int64_t column_step = 1;
    int64_t first = 0;
  };

  enum class Boxes { kCentres, kCorners, kCornersYFirst, kOffsets };
  enum class Scores { kShares, kSigmoid, kSoftmax };

  bool TakeLists(const Outputs& outputs);
  bool TakeScores(const Outputs& outputs);
  void TakeBoxes(const Outputs& outputs, bool has_anchors);
  bool TakeYolo(const Outputs& outputs);

  BoundingBox BoxAt(const Outputs& outputs, int64_t row) const;
  void AddClasses(const Outputs& outputs, int64_t row,
                  std::vector<std::pair<int64_t, Detection>>& found) const;

  std::string name_;
  Columns boxes_;
  Columns scores_;
  std::optional<Columns> objectness_;
  std::optional<Columns> classes_;  // Else there is a score for each class.
  std::optional<int> count_;        // The output that says how many rows count.
  Boxes box_form_ = Boxes::kCentres;
  Scores score_form_ = Scores::kShares;
  Point unit_ = {1, 1};  // The input's size, as the boxes measure it.
  bool suppresses_ = true;
  std::vector<Anchor> anchors_;
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_METRICS_DETECTOR_HEAD_H_
