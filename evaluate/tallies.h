// What a comparison adds up about the outputs, sample by sample.

#ifndef QCAST_EVALUATE_TALLIES_H_
#define QCAST_EVALUATE_TALLIES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "evaluate/comparison.h"

namespace qcast {

class OutputTally {
 public:
  // Both are float32, and of one size.
  void Add(const Tensor& expected, const Tensor& actual);
  void Report(Comparison::Output& output) const;
  double equal_share() const;

 private:
  struct Energy {
    double signal = 0;
    double noise = 0;
  };

  void AddSlices(const Tensor& expected, const Tensor& actual);

  ErrorSums error_;
  int64_t values_ = 0;
  int64_t equal_values_ = 0;
  // Over the samples: the squares of their energies, and the two's products.
  Energy squares_;
  double products_ = 0;
  ErrorSums changes_;  // From each sample to the next.
  Tensor previous_;
  bool has_one_shape_ = true;
  std::vector<std::vector<Energy>> slices_;  // By axis, then by index.
};

class ClassTally {
 public:
  // What a first output of one value is. Without labels, a logit may be any
  // number.
  enum class LoneValue { kLogit, kProbability, kClass };

  ClassTally(LoneValue lone_value, const Labels& labels)
      : lone_value_(lone_value), labels_(labels) {}

  // Whether the sample's label is one of the output's classes.
  absl::Status Check(const Sample& sample, const Tensor& output) const;

  void Add(const Sample& sample, const Tensor& expected, const Tensor& actual);
  // Fails if the labels are plainly off by one.
  absl::Status Report(Comparison& comparison) const;

 private:
  struct Hits {
    int64_t top1 = 0;
    int64_t top5 = 0;
  };

  struct Answer {
    int64_t top = 0;
    int64_t label_rank = 0;
  };

  bool has_labels() const { return !labels_.classes.empty(); }
  Answer Read(const Tensor& output, int64_t label) const;

  LoneValue lone_value_;
  const Labels& labels_;
  int64_t samples_ = 0;
  int64_t classes_ = 0;
  bool names_class_ = true;
  int64_t agreed_ = 0;
  Hits of_float_;
  Hits of_quantized_;
  int64_t lost_ = 0;
  // How often the float model names the class after the label, or before it.
  int64_t one_higher_ = 0;
  int64_t one_lower_ = 0;
  std::vector<Comparison::Change> changes_;
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_TALLIES_H_
