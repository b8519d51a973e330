#ifndef QCAST_PIPELINE_ACCURACY_DRAFT_H_
#define QCAST_PIPELINE_ACCURACY_DRAFT_H_

#include <map>
#include <set>
#include <vector>

#include "calibrate/statistics.h"
#include "model/channel_scales.h"
#include "rewrite/equalize/equalize.h"
#include "rewrite/plan.h"
#include "rewrite/ranges.h"
#include "rewrite/round/round_layer.h"

namespace qcast {

// A float model with all that decides its quantized form. The steps that seek
// accuracy change copies of it, and keep the best.
struct Draft {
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

// The draft's model with its rounded constants, and the plan for it.
struct Planned {
  Model model;
  Plan plan;
  int threads = 0;
};

absl::StatusOr<Planned> PlanDraft(const Draft& draft);

// A draft's raises by names that last, and back.
std::map<TensorKey, Raise> SaveRaises(const Draft& draft);
absl::Status RestoreRaises(const std::map<TensorKey, Raise>& raises,
                           Draft& draft);

// What is known of the inputs of a subgraph's layers.
struct LayerInputs {
  int subgraph;
  const GraphMoments& moments;
  const ChannelFactors& factors;  // Applied since the moments were measured.
};

// Rounds the subgraph's layers anew, to their planned types.
absl::Status RoundDraft(const LayerInputs& inputs, const RoundOptions& options,
                        int threads, Draft& draft);

// How far to go with the casts.
enum class CastForm { kInserted, kFolded, kFused };

absl::StatusOr<Model> CarryOut(Planned planned,
                               CastForm form = CastForm::kFused);

// The model that the job would write.
absl::StatusOr<Model> FinishDraft(const Draft& draft, const Model& source);

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_DRAFT_H_
