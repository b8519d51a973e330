// The mean cosine similarity of an embedding.

#include <cmath>

#include "evaluate/metrics/task.h"
#include "ir/convert.h"

namespace qcast {
namespace {

double Cosine(const Tensor& expected, const Tensor& actual) {
  ErrorSums sums;
  sums.Add(expected.values<float>(), actual.values<float>());
  return sums.noise == 0 ? 1 : std::isfinite(sums.cosine()) ? sums.cosine() : 0;
}

class CosineScorer final : public MeanScorer {
 public:
  CosineScorer(size_t output, std::string name)
      : output_(output), name_(std::move(name)) {}

  absl::StatusOr<Scored> Add(const Results& results,
                             const Annotation* label) override {
    const Tensor& expected = results.expected[output_];
    const Tensor& actual = results.actual[output_];
    QCAST_ASSIGN_OR_RETURN(const Tensor truth,
                           ToFloat32(label ? label->array : expected));
    QCAST_REQUIRE(truth.num_elements() == expected.num_elements(),
                  "its label has the shape ", ToString(truth.shape),
                  ", and output '", name_, "' has ", ToString(expected.shape),
                  ". Give the embedding that it should have.");
    const Sums sums = {{Cosine(truth, expected), Cosine(truth, actual)}, 1};
    return Scored{[this, sums] { sums_.push_back(sums); },
                  1 - Cosine(expected, actual)};
  }

  absl::Status Conclude(TaskScore& score) override {
    score.reading = absl::StrCat("output '", name_, "'");
    return absl::OkStatus();
  }

  absl::Status Show(const Results& /*results*/, const Annotation* /*label*/,
                    TaskScore::Example& example) const override {
    example.picture.clear();  // There is nothing to draw on it.
    return absl::OkStatus();
  }

 private:
  size_t output_;
  std::string name_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Scorer>> MakeCosineScorer(
    const MetricContext& context) {
  const Subgraph& graph = context.graph();
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Tensor& output = graph.tensors[graph.outputs[i]];
    const std::string& name = context.entry.outputs[i];
    if (!HoldsIds(output) && !IsCache(name) &&
        (output.num_elements() > 1 || !IsStatic(output)))
      return std::make_unique<CosineScorer>(i, name);
  }
  return Invalid(
      "cosine similarity needs an output of several real values. Choose "
      "another --metric.");
}

}  // namespace qcast
