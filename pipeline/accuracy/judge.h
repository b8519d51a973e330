// Measures candidates, as they would be written, against the float model.

#ifndef QCAST_PIPELINE_ACCURACY_JUDGE_H_
#define QCAST_PIPELINE_ACCURACY_JUDGE_H_

#include <map>
#include <vector>

#include "evaluate/comparison.h"
#include "improve/candidate.h"
#include "pipeline/options.h"

namespace qcast {

class Judge {
 public:
  enum class Probes {
    kOutputs,
    // The logits before a final softmax or sigmoid. After one, a few samples
    // near a boundary hold all the error, which makes a noisy measure.
    kLogits,
  };

  struct Verdict {
    // A probe with few values counts for less, since chance moves it more.
    double mean_sqnr_db() const;
    double worst_sqnr_db() const;

    std::vector<Comparison::Output> probes;
    std::vector<double> values;  // By probe: how many were compared.
    // How many operators the target would not run itself.
    int obstacles = 0;
  };

  // The samples are for one entry point of the float model.
  static absl::StatusOr<Judge> Create(const Model& reference, Probes kind,
                                      std::vector<Sample> samples,
                                      const RunOptions& options);

  // The tensors that are compared. They must keep their values. May be empty.
  std::vector<TensorId> probes() const;

  absl::StatusOr<Verdict> Measure(const Candidate& candidate) const;
  // The candidate's float model itself.
  absl::StatusOr<Verdict> MeasureFloat(const Candidate& candidate) const;

  // By the result of each operator: its Blame::Finding::influence.
  absl::StatusOr<std::map<TensorId, double>> FindBlame(
      const Candidate& candidate) const;

 private:
  struct Probe {
    TensorId id;
    OpCode reader = OpCode::CUSTOM;  // Of logits.
  };
  using Results = std::vector<Tensor>;  // By probe.

  void EndAtProbes(Model& model) const;
  absl::StatusOr<Model> Build(const Candidate& candidate) const;
  absl::Status KeepRunnable(Model& model) const;
  absl::Status Run(Model model, const std::function<void(Results)>& take) const;
  absl::StatusOr<Verdict> Compare(const Model& model) const;

  int subgraph_ = 0;
  RunOptions options_;
  std::vector<Probe> probes_;
  std::vector<Sample> samples_;
  std::vector<Results> expected_;  // By sample.
};

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_JUDGE_H_
