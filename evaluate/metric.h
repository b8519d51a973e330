// A metric turns both models' outputs into a part of a Comparison. Each is one
// file in metrics/, and one line in metric.cc.

#ifndef QCAST_EVALUATE_METRIC_H_
#define QCAST_EVALUATE_METRIC_H_

#include <functional>
#include <memory>
#include <vector>

#include "data/data_options.h"
#include "data/labels.h"
#include "data/samples.h"
#include "evaluate/comparison.h"

namespace qcast {

// Both models' outputs for one sample, as float32 and in the float model's
// order.
struct Results {
  Sample sample;
  std::vector<Tensor> expected;
  std::vector<Tensor> actual;
};

// Changes an output, of either model, before its SQNR is measured.
using OutputView = std::function<Tensor(size_t output, Tensor values)>;

// What is compared. It outlives the metrics.
struct MetricContext {
  const Subgraph& graph() const { return model.subgraphs[entry.subgraph]; }

  const Model& model;  // The float one.
  const EntryPoint& entry;
  const Labels& labels;  // May be empty.
  bool with_slices = false;
  // The rest is for the metric of the task, which is left out without this.
  std::optional<MetricOptions> metric;
  DataOptions data;
  bool with_pictures = false;  // Of the worst samples.
  OutputView view;             // For the SQNR. May be empty.
};

class Metric {
 public:
  virtual ~Metric() = default;

  // Threads call it side by side. The step that it returns merges the sample's
  // value into the metric; those steps run in the samples' order, and `results`
  // lasts until then.
  virtual absl::StatusOr<Commit> Add(const Results& results) = 0;

  // Writes the metric's value, and that of each sample.
  virtual absl::Status Report(Comparison& comparison) const = 0;
};

// Each gives null where its metric does not apply.
using MetricMaker =
    absl::StatusOr<std::unique_ptr<Metric>>(const MetricContext&);
MetricMaker MakeSqnrMetric;
MetricMaker MakeTokenMetric;
MetricMaker MakeClassMetric;
MetricMaker MakeTaskMetric;

// All that apply, as one.
MetricMaker MakeMetrics;

}  // namespace qcast

#endif  // QCAST_EVALUATE_METRIC_H_
