// Each output's ratio of signal to quantization noise.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "evaluate/acceptance.h"
#include "evaluate/metric.h"
#include "quant/dense.h"

namespace qcast {
namespace {

using Energy = Comparison::Energy;

class OutputSums {
 public:
  explicit OutputSums(Comparison::Output output) : output_(std::move(output)) {}

  void Add(const Tensor& expected, const Tensor& actual, bool with_slices) {
    ErrorSums own;
    own.Add(expected.values<float>(), actual.values<float>());
    output_.error.Merge(own);
    output_.by_sample.push_back({own.signal, own.noise});
    output_.values += expected.num_elements();
    if (output_.equal_share) {
      equal_values_ += std::transform_reduce(
          expected.values<float>().begin(), expected.values<float>().end(),
          actual.values<float>().begin(), int64_t{0}, std::plus(),
          std::equal_to());
    }
    if (previous_.is_constant() && previous_.shape == expected.shape) {
      changes_.Add(previous_.values<float>(), expected.values<float>());
    } else if (previous_.is_constant()) {
      has_one_shape_ = false;
    }
    previous_ = expected;
    if (with_slices && has_one_shape_) AddSlices(expected, actual);
  }

  Comparison::Output Report() const {
    Comparison::Output output = output_;
    output.sqnr_error_db = SqnrErrorDb(output);
    if (output.equal_share && output.values > 0)
      output.equal_share = Share::Of(equal_values_, output.values).value;
    // Two samples differ by twice the variance, on average.
    if (changes_.signal > 0) {
      output.variation = changes_.noise / (2 * changes_.signal);
    }
    for (int axis = 0; has_one_shape_ && axis < std::ssize(slices_); ++axis) {
      for (int64_t index = 0; index < std::ssize(slices_[axis]); ++index) {
        const auto [signal, noise] = slices_[axis][index];
        const double sqnr_db = ErrorSums{signal, noise}.sqnr_db();
        if (signal > 0 &&
            (!output.worst_slice || sqnr_db < output.worst_slice->sqnr_db)) {
          output.worst_slice = {axis, index, sqnr_db};
        }
      }
    }
    return output;
  }

 private:
  void AddSlices(const Tensor& expected, const Tensor& actual) {
    const std::span<const float> wanted = expected.values<float>();
    const std::span<const float> got = actual.values<float>();
    slices_.resize(expected.rank());
    for (int axis = 0; axis < expected.rank(); ++axis) {
      if (expected.shape[axis] < 2) continue;
      const ChannelLayout layout(expected.shape, axis);
      slices_[axis].resize(layout.channels);
      layout.ForEachRun([&](int64_t offset, int64_t channel) {
        Energy& energy = slices_[axis][channel];
        for (int64_t i = offset; i < offset + layout.run; ++i) {
          if (std::abs(wanted[i]) >= Range::kSentinel) continue;
          const double error = double{got[i]} - wanted[i];
          energy.signal += double{wanted[i]} * wanted[i];
          energy.noise += error * error;
        }
      });
    }
  }

  Comparison::Output output_;
  int64_t equal_values_ = 0;
  ErrorSums changes_;  // From each sample to the next.
  Tensor previous_;
  bool has_one_shape_ = true;
  std::vector<std::vector<Energy>> slices_;  // By axis, then by index.
};

class SqnrMetric final : public Metric {
 public:
  explicit SqnrMetric(const MetricContext& context)
      : with_slices_(context.with_slices), view_(context.view) {
    const Subgraph& graph = context.graph();
    const Uses uses(graph);
    for (const std::string& name : context.entry.outputs) {
      Comparison::Output output = {.name = name, .is_cache = IsCache(name)};
      const TensorId id = graph.outputs[outputs_.size()];
      if (HoldsIds(graph.tensors[id])) output.equal_share = 1;
      const Operator* maker = Maker(graph, uses, id);
      output.is_probability =
          maker != nullptr && maker->code == OpCode::LOGISTIC;
      outputs_.emplace_back(std::move(output));
    }
  }

  absl::StatusOr<Commit> Add(const Results& results) override {
    std::vector<Tensor> expected = results.expected;
    std::vector<Tensor> actual = results.actual;
    for (size_t i = 0; view_ && i < outputs_.size(); ++i) {
      expected[i] = view_(i, expected[i]);
      actual[i] = view_(i, actual[i]);
    }
    return [this, expected, actual] {
      for (size_t i = 0; i < outputs_.size(); ++i)
        outputs_[i].Add(expected[i], actual[i], with_slices_);
    };
  }

  absl::Status Report(Comparison& comparison) const override {
    for (const OutputSums& sums : outputs_)
      comparison.outputs.push_back(sums.Report());
    return absl::OkStatus();
  }

 private:
  bool with_slices_;
  OutputView view_;
  std::vector<OutputSums> outputs_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Metric>> MakeSqnrMetric(
    const MetricContext& context) {
  return std::make_unique<SqnrMetric>(context);
}

}  // namespace qcast
