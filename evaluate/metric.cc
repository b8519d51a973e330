#include "evaluate/metric.h"

namespace qcast {
namespace {

// A metric's Report may read what those before it have written.
constexpr MetricMaker* kMetrics[] = {MakeSqnrMetric, MakeTokenMetric,
                                     MakeClassMetric, MakeTaskMetric};

class AllMetrics final : public Metric {
 public:
  explicit AllMetrics(std::vector<std::unique_ptr<Metric>> metrics)
      : metrics_(std::move(metrics)) {}

  absl::StatusOr<Commit> Add(const Results& results) override {
    std::vector<Commit> merges;
    for (const auto& metric : metrics_) {
      QCAST_ASSIGN_OR_RETURN(merges.emplace_back(), metric->Add(results));
    }
    return [this, merges = std::move(merges), index = results.sample.index] {
      indices_.push_back(index);
      for (const Commit& merge : merges) merge();
    };
  }

  absl::Status Report(Comparison& comparison) const override {
    comparison.indices = indices_;
    comparison.samples = std::ssize(indices_);
    for (const auto& metric : metrics_)
      QCAST_RETURN_IF_ERROR(metric->Report(comparison));
    return absl::OkStatus();
  }

 private:
  std::vector<std::unique_ptr<Metric>> metrics_;
  std::vector<int64_t> indices_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Metric>> MakeMetrics(
    const MetricContext& context) {
  std::vector<std::unique_ptr<Metric>> metrics;
  for (MetricMaker* make : kMetrics) {
    QCAST_ASSIGN_OR_RETURN(std::unique_ptr<Metric> metric, make(context));
    if (metric) metrics.push_back(std::move(metric));
  }
  return std::make_unique<AllMetrics>(std::move(metrics));
}

}  // namespace qcast
