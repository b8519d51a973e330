#include "improve/matrices.h"

#include <algorithm>

#include "improve/synthetic_samples.h"
#include "ir/match.h"

namespace qcast {

std::vector<std::vector<Sample>> SamplesToFit(const ImproveContext& context,
                                              const Candidate& candidate) {
  const Model& model = candidate.model;
  std::vector<std::vector<Sample>> all;
  all.reserve(context.splits.size());
  for (const Split& split : context.splits) all.push_back(split.fit);
  if (all.empty() && context.effort != Effort::kFast &&
      IsLanguageModel(model)) {
    for (const EntryPoint& entry : EntryPoints(model))
      all.push_back(SyntheticSamples(model, entry));
    std::erase_if(all, [](const auto& own) { return own.empty(); });
  }
  std::ranges::stable_sort(all, std::greater(), [&](const auto& own) {
    return WidestInput(model.subgraphs[own[0].subgraph]) * std::ssize(own);
  });
  return all;
}

absl::StatusOr<TiedWeights> FindMatrices(const Candidate& candidate) {
  const PlanOptions& options = candidate.options;
  if (options.mode == Mode::kStatic ||
      !(options.is_narrow() || IsLanguageModel(candidate.model)))
    return TiedWeights();
  return FindTiedWeights(candidate, [](const PlannedWeights& one) {
    return one.is_symmetric && one.is_matrix();
  });
}

ConstantKey MatrixKey(const Subgraph& graph, int layer) {
  return ConstantKey(graph.tensors[graph.operators[layer].inputs[1]]);
}

std::vector<PlannedWeights> TakeMatrices(const Subgraph& graph,
                                         const Stop& stop,
                                         TiedWeights& matrices) {
  std::vector<PlannedWeights> taken;
  for (const int layer : stop.layers) {
    if (auto entry = matrices.extract(MatrixKey(graph, layer))) {
      taken.push_back(std::move(entry.mapped()));
    }
  }
  return taken;
}

std::vector<Stop> StopsFor(const Program& program, int subgraph,
                           const TiedWeights& matrices) {
  const Subgraph& graph = program.model().subgraphs[subgraph];
  std::vector<Stop> stops = FindStops(program, subgraph);
  while (!stops.empty() &&
         std::ranges::none_of(stops.back().layers, [&](int layer) {
           return matrices.contains(MatrixKey(graph, layer));
         })) {
    stops.pop_back();
  }
  return stops;
}

int64_t WidestInput(const Subgraph& graph) {
  int64_t bytes = 1;
  for (const Operator& op : graph.operators) {
    if (!IsDenseLayer(graph, op)) continue;
    bytes = std::max(bytes, graph.tensors[op.inputs[0]].num_bytes());
  }
  return bytes;
}

}  // namespace qcast
