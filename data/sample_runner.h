#ifndef QCAST_DATA_SAMPLE_RUNNER_H_
#define QCAST_DATA_SAMPLE_RUNNER_H_

#include <vector>

#include "data/dataset.h"
#include "data/samples.h"
#include "kernels/executor.h"

namespace qcast {

// Gives the sample's inputs the types that the model takes.
absl::Status AdaptInputs(const Model& model, Sample& sample);

// Runs samples through a Program on one thread, each from a fresh state unless
// the options carry some over within a stream.
class SampleRunner {
 public:
  SampleRunner(const Program& program, StateOptions state,
               bool finds_extremes = false)
      : program_(program),
        executor_(program, finds_extremes),
        state_(std::move(state)) {}

  // Leaves the inputs that the model really got in `sample`: quantized if it
  // takes codes, and fed back from the last outputs. A text's one output is the
  // logits of its decoded tokens.
  absl::StatusOr<std::vector<Tensor>> Run(Sample& sample,
                                          const Observer& observer = {});

 private:
  absl::Status FeedBack(Sample& sample) const;
  absl::StatusOr<std::vector<Tensor>> RunText(const Sample& sample,
                                              const Observer& observer);

  const Program& program_;
  Executor executor_;
  StateOptions state_;
  int last_subgraph_ = -1;
  int64_t last_stream_ = 0;
  std::vector<Tensor> last_outputs_;
};

// Samples that depend on those before them run on one thread.
inline ParallelOptions Respecting(const StateOptions& state,
                                  ParallelOptions options) {
  if (state.any()) options.threads = 1;
  return options;
}

}  // namespace qcast

#endif  // QCAST_DATA_SAMPLE_RUNNER_H_
