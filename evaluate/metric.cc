#include "evaluate/metric.h"

namespace qcast {
namespace {

// A metric's Report may read what those before it have written.
constexpr MetricMaker* kMetrics[] = {MakeSqnrMetric, MakeTokenMetric,
                                     MakeClassMetric};

class AllMetrics final : public Metric {
 public:
  explicit AllMetrics(const MetricContext& context) {
    for (MetricMaker* make : kMetrics) {
      if (auto metric = make(context)) metrics_.push_back(std::move(metric));
    }
  }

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

std::unique_ptr<Metric> MakeMetrics(const MetricContext& context) {
  return std::make_unique<AllMetrics>(context);
}

}  // namespace qcast
