// The metrics that a user chooses between. Each is a Scorer, and a row of the
// table in task.cc, which adds the confidence interval and the worst samples.

#ifndef QCAST_EVALUATE_METRICS_TASK_H_
#define QCAST_EVALUATE_METRICS_TASK_H_

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "data/annotations.h"
#include "evaluate/metric.h"

namespace qcast {

// The float model's, and then the quantized one's.
template <typename T>
using Both = std::array<T, 2>;

class Scorer {
 public:
  struct Scored {
    Commit merge;
    double difference = 0;  // Between the models, by this metric.
  };
  // By a sample's place among those that were merged.
  using Counts = std::function<bool(int64_t)>;

  virtual ~Scorer() = default;

  // As Metric::Add. Without a label, the float model's answer is the truth.
  virtual absl::StatusOr<Scored> Add(const Results& results,
                                     const Annotation* label) = 0;

  // Comes after the last sample, and says how the outputs were read.
  virtual absl::Status Conclude(TaskScore& score) = 0;

  // NaN if those samples hold nothing to score.
  virtual Both<double> Values(const Counts& counts) const = 0;

  // Adds the answers for a sample that was merged.
  virtual absl::Status Show(const Results& results, const Annotation* label,
                            TaskScore::Example& example) const = 0;
};

// For a metric that is a mean, such as of errors for each word.
class MeanScorer : public Scorer {
 public:
  Both<double> Values(const Counts& counts) const final;

 protected:
  struct Sums {
    Both<double> values = {};
    double weight = 0;
  };

  std::vector<Sums> sums_;  // By sample.
};

// Each fails if the model cannot have its metric.
using ScorerMaker =
    absl::StatusOr<std::unique_ptr<Scorer>>(const MetricContext&);
ScorerMaker MakeBoxScorer;
ScorerMaker MakeMaskScorer;
ScorerMaker MakeKeypointScorer;
ScorerMaker MakeCosineScorer;
ScorerMaker MakeWordScorer;

// Whether the graph leaves no doubt of that.
bool IsDetector(const Subgraph& graph);
bool IsSegmenter(const Subgraph& graph);

// The one that the options name or imply.
std::optional<MetricKind> NamedMetric(const MetricOptions& metric);

// That, or else the one that the graph leaves no doubt of.
std::optional<MetricKind> MetricWithoutLabels(const Subgraph& graph,
                                              const MetricOptions& metric);

// Reads the labels as the metric needs them. If none is named, this chooses it.
absl::StatusOr<Labels> LoadLabelsFor(const Subgraph& graph,
                                     const std::string& path,
                                     const std::vector<std::string>& samples,
                                     const NamedArrays& arrays,
                                     MetricOptions& metric);

// For messages, such as "[1, 10] and [1, 4]".
std::string ShapesOf(const std::vector<Tensor>& outputs);

}  // namespace qcast

#endif  // QCAST_EVALUATE_METRICS_TASK_H_
