#ifndef QCAST_IMPROVE_CANDIDATE_H_
#define QCAST_IMPROVE_CANDIDATE_H_

#include <map>
#include <set>
#include <vector>

#include "calibrate/statistics.h"
#include "improve/equalize/equalize.h"
#include "improve/round/round_layer.h"
#include "ir/channel_scales.h"
#include "rewrite/plan.h"
#include "rewrite/ranges.h"

namespace qcast {

// A float model with all that decides its quantized form. The steps that seek
// accuracy change copies of it, and keep the best.
struct Candidate {
  // From the calibration, in static mode.
  void ChooseRanges(int subgraph);
  void ForgetRounding(int subgraph);
  void NoteLearned(const std::vector<Sample>& samples);

  Model model;
  Calibration calibration;
  RangeOptions range_options;
  std::vector<GraphRanges> ranges;  // By subgraph.
  PlanOptions options;
  std::vector<ChannelScales> scales;
  std::map<Place, RoundedLayer> rounded;  // By the layer's result.
  // The same from MatrixSteps, which the other steps leave alone; and whether
  // they have left those anything worth doing.
  std::map<Place, RoundedLayer> matrices;
  bool is_settled = false;
  // The indices of the samples that weights or factors were fitted to.
  std::set<int64_t> learned;
};

// The candidate's model with its rounded constants, and the plan for it.
struct Planned {
  Model model;
  Plan plan;
  int threads = 0;
};

absl::StatusOr<Planned> PlanCandidate(const Candidate& candidate);

// A candidate's raises by names that last, and back.
std::map<TensorKey, PrecisionOverride> SaveOverrides(
    const Candidate& candidate);
absl::Status RestoreOverrides(
    const std::map<TensorKey, PrecisionOverride>& raises, Candidate& candidate);

// What is known of the inputs of a subgraph's layers.
struct LayerInputs {
  int subgraph;
  const GraphMoments& moments;
  const ChannelFactors& factors;  // Applied since the moments were measured.
};

// Rounds the subgraph's layers anew, to their planned types.
absl::Status RoundCandidate(const LayerInputs& inputs,
                            const RoundOptions& options, int threads,
                            Candidate& candidate);

// How far to go with the casts.
enum class CastForm { kInserted, kFolded, kFused };

absl::StatusOr<Model> CarryOut(Planned planned,
                               CastForm form = CastForm::kFused);

// The model that the job would write.
absl::StatusOr<Model> FinishCandidate(const Candidate& candidate,
                                      const Model& source);

}  // namespace qcast

#endif  // QCAST_IMPROVE_CANDIDATE_H_
