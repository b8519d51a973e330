// The float tensors by which candidates of one model are told apart. They keep
// their ids and values in every candidate.

#ifndef QCAST_IMPROVE_PROBES_H_
#define QCAST_IMPROVE_PROBES_H_

#include <map>
#include <vector>

#include "evaluate/evaluator.h"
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

  Probes(const Model& model, int subgraph, Kind kind);

  // May be empty.
  const std::vector<TensorId>& ids() const { return ids_; }

  // For the float model. It takes what Build makes.
  Evaluator MakeEvaluator(Model model, const RunOptions& run) const;

  // The candidate's quantized model, ending at the probes.
  absl::StatusOr<Model> Build(const Candidate& candidate) const;

  // By the result of each operator: its Blame::Finding::influence, from about
  // so many runs of the model.
  absl::StatusOr<std::map<TensorId, double>> FindBlame(
      Candidate candidate, std::vector<Sample> samples, int64_t runs,
      const RunOptions& run) const;

 private:
  int subgraph_;
  std::vector<TensorId> ids_;
  std::vector<OpCode> readers_;  // Of logits; else CUSTOM.
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_PROBES_H_
