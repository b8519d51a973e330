#ifndef QCAST_PIPELINE_ACCURACY_DRAFT_H_
#define QCAST_PIPELINE_ACCURACY_DRAFT_H_

#include <map>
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

  Model model;
  Calibration calibration;
  RangeOptions range_options;
  std::vector<GraphRanges> ranges;  // By subgraph.
  PlanOptions options;
  std::vector<ChannelScales> scales;
  std::map<Place, RoundedLayer> rounded;  // By the layer's result.
};

// The draft's model with its rounded constants, and the plan for it.
struct Planned {
  Model model;
  Plan plan;
};

absl::StatusOr<Planned> PlanDraft(const Draft& draft);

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

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_DRAFT_H_
