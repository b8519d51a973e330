// Runs a float model and a quantized one on the same samples, and feeds the
// metrics. Every figure and every choice in qcast comes from here.

#ifndef QCAST_EVALUATE_EVALUATOR_H_
#define QCAST_EVALUATE_EVALUATOR_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "data/run_options.h"
#include "evaluate/metric.h"

namespace qcast {

struct EvaluateOptions {
  // Compare inner tensors too, and find the layers to blame.
  bool with_layers = false;
  bool shows_progress = true;  // With the layers.
  bool is_centred = false;     // See BlameOptions.
  bool with_slices = false;
  // By a sample's index: whether it counts. The others still pass state on. If
  // it is empty, all count.
  std::function<bool(int64_t)> counts;
  bool keeps_state = false;  // From one of OnSamples' samples to the next.
  // If set, the outputs are also scored by the metric of their task.
  std::optional<MetricOptions> metric;

  // For the data alone.
  std::string labels;
  int64_t max_samples = 0;

  bool is_of_texts = false;  // The evaluator sets it. Texts have no layers.
};

// For one entry point of a float model. Both models are runnable. Where an
// operator has no kernel, the LastResults are compared.
class Evaluator {
 public:
  Evaluator(Model reference, int subgraph, RunOptions run, OutputView view = {})
      : reference_(std::move(reference)),
        subgraph_(subgraph),
        run_(std::move(run)),
        view_(std::move(view)) {}

  // From now on the float model runs only once on a sample, as far as memory
  // allows.
  void KeepReferenceResults() {
    if (known_.empty()) room_ = 128 << 20;
  }

  absl::StatusOr<Comparison> OnSamples(Model quantized,
                                       std::vector<Sample> samples,
                                       EvaluateOptions options = {});

  // On the data of the run's options. The entry point is the first that has
  // any.
  absl::StatusOr<Comparison> OnData(Model quantized,
                                    EvaluateOptions options = {});

 private:
  class Pass;

  absl::StatusOr<Comparison> Evaluate(Model quantized, SampleStream& samples,
                                      const Labels& labels,
                                      const StateOptions& state,
                                      EvaluateOptions options);

  Model reference_;
  int subgraph_;
  RunOptions run_;
  OutputView view_;
  std::map<int64_t, std::vector<Tensor>> known_;  // By a sample's index.
  int64_t room_ = 0;
};

// The entry point that OnData takes.
absl::StatusOr<int> FirstSubgraphWithData(const Model& model,
                                          const DataOptions& data);

}  // namespace qcast

#endif  // QCAST_EVALUATE_EVALUATOR_H_
