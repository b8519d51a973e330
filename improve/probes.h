// The float tensors by which candidates of one model are told apart. They keep
// their ids and values in every candidate.

#ifndef QCAST_IMPROVE_PROBES_H_
#define QCAST_IMPROVE_PROBES_H_

#include <vector>

#include "evaluate/evaluator.h"
#include "evaluate/sensitivity.h"
#include "improve/candidate.h"

namespace qcast {

class Probes {
 public:
  enum class Kind {
    kOutputs,
    // The logits before a final softmax or sigmoid. After one, a few samples
    // near a boundary hold all the error, which makes a noisy measure.
    kLogits,
  };

  Probes(const Candidate& candidate, int subgraph, Kind kind);

  // May be empty.
  const std::vector<TensorId>& ids() const { return ids_; }

  // Whether they are a detector's logits, of which a few decide everything.
  bool detects() const { return detects_; }

  // For the float model. It takes what Build makes.
  Evaluator MakeEvaluator(Model model, const RunOptions& run) const;

  // The candidate's quantized model, ending at the probes.
  absl::StatusOr<Model> Build(const Candidate& candidate) const;

  // The candidate's layers, with their blame.
  absl::StatusOr<std::vector<Comparison::Layer>> FindBlame(
      Candidate candidate, std::vector<Sample> samples,
      const RunOptions& run) const;

  // Of the float model. `any` is a comparison at the probes, and gives their
  // size.
  absl::StatusOr<Sensitivities> Sense(Model model,
                                      const std::vector<Sample>& samples,
                                      const Comparison& any,
                                      const Thresholds& thresholds,
                                      int threads) const;

 private:
  // What matters of a probe.
  struct View {
    Range limits;
    bool is_ranked;  // Only the differences within a row.
  };

  int subgraph_;
  std::vector<TensorId> ids_;
  std::vector<View> views_;
  bool detects_ = false;
  bool keeps_ports_ = false;
};

// For the source's outputs: what a pinned range cuts off is no error.
OutputView WithinPins(const Candidate& candidate, int subgraph);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PROBES_H_
