// GPTQ for all layers of an entry point at once, from moments of the float
// model.

#ifndef QCAST_IMPROVE_GPTQ_WHOLE_GRAPH_H_
#define QCAST_IMPROVE_GPTQ_WHOLE_GRAPH_H_

#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "data/run_options.h"
#include "improve/candidate.h"
#include "improve/equalize/equalize.h"
#include "improve/gptq/gptq.h"
#include "improve/gptq/moments.h"

namespace qcast {

// By subgraph: the entry point's, and those that it calls.
using ModelMoments = std::map<int, GraphMoments>;

// `take_peaks` gets those of the samples' own subgraph.
absl::StatusOr<ModelMoments> MeasureAllMoments(
    const Program& program, const std::vector<Sample>& samples,
    const RunOptions& run, const PeaksTaker& take_peaks);

// The tensors of `subgraph` have been multiplied by `factors` since. Weights
// that several operators read are rounded once, for all their inputs.
absl::Status RoundAllLayers(const ModelMoments& moments, int subgraph,
                            const ChannelFactors& factors,
                            const GptqOptions& options, Candidate& candidate);

}  // namespace qcast

#endif  // QCAST_IMPROVE_GPTQ_WHOLE_GRAPH_H_
