// How a detector's classes become those of the labels. COCO's 80 classes have
// ids from 1 to 90, and models and labels use either, from 0 or from 1.

#ifndef QCAST_EVALUATE_METRICS_CLASS_NUMBERING_H_
#define QCAST_EVALUATE_METRICS_CLASS_NUMBERING_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "evaluate/metrics/average_precision.h"

namespace qcast {

struct ClassNumbering {
  std::string description;
  // Negative for a class that the labels cannot have.
  std::function<int64_t(int64_t)> label_of;
};

// What the float model calls the objects that it finds.
class ClassVotes {
 public:
  // The detections come best first.
  void Add(const std::vector<TrueBox>& truths,
           const std::vector<Detection>& detections);

  // The usual numbering that fits best. `categories` are those that the labels
  // list. Fails if the classes are clearly in another order.
  absl::StatusOr<ClassNumbering> Choose(
      const std::map<int64_t, std::string>& categories) const;

 private:
  // The sum of the scores, by the model's class and then by the label.
  std::map<int64_t, std::map<int64_t, double>> votes_;
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_METRICS_CLASS_NUMBERING_H_
