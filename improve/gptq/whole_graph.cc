#include "improve/gptq/whole_graph.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/status.h"
#include "improve/gptq/gpu_moments.h"
#include "ir/constant_key.h"
#include "ir/control_flow.h"
#include "ir/edit.h"
#include "ir/op_description.h"

namespace qcast {
namespace {

// Null if those weights' inputs have not been measured.
const LayerMoments* FindMoments(const ModelMoments& all, const Model& model,
                                const std::vector<Uses>& uses,
                                const Place& reader, int input) {
  const auto& [subgraph, result] = reader;
  if (!all.contains(subgraph)) return nullptr;
  const Operator& op =
      model.subgraphs[subgraph].operators[uses[subgraph].producer(result)];
  for (const TensorId key : {result, op.inputs[input]}) {
    const auto found = all.at(subgraph).find(key);
    if (found != all.at(subgraph).end() && found->second.layer.weights == input)
      return &found->second;
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<ModelMoments> MeasureAllMoments(
    const Program& program, const std::vector<Sample>& samples,
    const RunOptions& run, const PeaksTaker& take_peaks) {
  const int entry = samples[0].subgraph;
  ModelMoments all;
  for (std::vector<int> open = {entry}; !open.empty();) {
    const int subgraph = open.back();
    open.pop_back();
    if (all.contains(subgraph)) continue;
    MomentOptions options = {.take_peaks = take_peaks,
                             .keeps_state = run.data.state.keep};
    if (subgraph != entry)
      options = {.callee = subgraph, .keeps_state = options.keeps_state};
    QCAST_ASSIGN_OR_RETURN(
        all[subgraph], MeasureMoments(program, samples, run.parallel.threads,
                                      run.gpu.get(), options));
    for (const Operator& op : program.model().subgraphs[subgraph].operators)
      std::ranges::copy(CalledSubgraphs(op), std::back_inserter(open));
  }
  std::erase_if(all, [](const auto& entry) { return entry.second.empty(); });
  return all;
}

absl::Status RoundAllLayers(const ModelMoments& moments, int subgraph,
                            const ChannelFactors& factors,
                            const GptqOptions& options, Candidate& candidate) {
  QCAST_ASSIGN_OR_RETURN(const std::vector<PlannedWeights> all,
                         FindPlannedWeights(candidate));
  const Model& model = candidate.model;
  const std::vector<Uses> uses(model.subgraphs.begin(), model.subgraphs.end());
  std::map<ConstantKey, std::vector<const PlannedWeights*>> by_content;
  for (const PlannedWeights& planned : all)
    by_content[ConstantKey(planned.weights)].push_back(&planned);
  std::deque<LayerMoments> merged;
  std::vector<GptqTask> tasks;
  for (const auto& [key, readers] : by_content) {
    PlannedWeights joined = *readers[0];
    std::vector<const LayerMoments*> measured;
    for (const PlannedWeights* planned : readers) {
      const auto& [place, input] = *planned->readers.begin();
      const LayerMoments* own = FindMoments(moments, model, uses, place, input);
      if (planned->type == joined.type) joined.readers.insert({place, input});
      if (own == nullptr || !planned->is_symmetric) continue;
      const Subgraph& graph = model.subgraphs[place.first];
      const Operator& op =
          graph.operators[uses[place.first].producer(place.second)];
      if (readers.size() > 1 && (own->layer.is_shared || own->layer.bias < 0)) {
        measured.push_back(own);
        continue;
      }
      const TensorId bias = op.input(own->layer.bias);
      const bool is_scaled = place.first == subgraph && own->layer.bias >= 0;
      tasks.push_back({*own,
                       is_scaled ? factors[op.inputs[own->layer.data]]
                                 : std::span<const float>(),
                       {*planned},
                       bias != kNoTensor ? graph.tensors[bias] : Tensor()});
    }
    // A lookup needs each row as it is, and not its product with these inputs.
    if (measured.empty() ||
        std::ranges::any_of(readers, [&](const PlannedWeights* one) {
          const Place& place = one->readers.begin()->first;
          const OpDescription* description = FindDescription(
              model.subgraphs[place.first]
                  .operators[uses[place.first].producer(place.second)]
                  .code);
          return description == nullptr ||
                 !(description->is_layer() || description->is_recurrent());
        }))
      continue;
    LayerMoments& sums = merged.emplace_back(*measured[0]);
    for (size_t i = 1; i < measured.size(); ++i) sums.Merge(*measured[i]);
    tasks.push_back({sums, {}, {joined}});
  }
  return RunGptq(tasks, options, candidate);
}

}  // namespace qcast
