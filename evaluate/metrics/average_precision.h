// COCO's mean average precision of boxes, as pycocotools computes it.

#ifndef QCAST_EVALUATE_METRICS_AVERAGE_PRECISION_H_
#define QCAST_EVALUATE_METRICS_AVERAGE_PRECISION_H_

#include <bitset>
#include <functional>
#include <map>
#include <vector>

#include "data/coordinates.h"

namespace qcast {

struct TrueBox {
  BoundingBox box;
  int64_t category = 0;
  bool is_crowd = false;
};

// Intersection over union; or, for a crowd, over the area of `found`.
double Overlap(const BoundingBox& found, const BoundingBox& truth,
               bool is_crowd = false);

class AveragePrecision {
 public:
  static constexpr int kMostDetections = 100;  // Of a class in a picture.

  // The detections come best first. Of equal scores, those of the picture with
  // the lower `id` rank first, and then those that were added first.
  void AddPicture(const std::vector<TrueBox>& truths,
                  const std::vector<Detection>& detections, int64_t id = 0);

  // Comes after the last picture.
  void Rank();

  // Over the classes that the pictures hold, so NaN without any. `counts` takes
  // a picture's place among those added.
  double Mean(const std::function<bool(int64_t)>& counts) const;

 private:
  static constexpr int kThresholds = 10;  // Of the overlap, 0.5 to 0.95.

  struct Match {
    double score = 0;
    int64_t id = 0;
    int64_t picture = 0;
    std::bitset<kThresholds> is_hit;
    std::bitset<kThresholds> is_ignored;  // It lies in a crowd.
  };
  struct Class {
    std::vector<Match> matches;
    std::vector<int64_t> truths;  // The picture of each.
  };

  int64_t pictures_ = 0;
  std::map<int64_t, Class> classes_;
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_METRICS_AVERAGE_PRECISION_H_
