#include "improve/matrices.h"

#include <algorithm>

#include "data/text/token_ports.h"
#include "evaluate/acceptance.h"
#include "improve/probes.h"
#include "improve/synthetic_samples.h"
#include "ir/match.h"

namespace qcast {
namespace {

constexpr WorkLimit kToChoose = {2e11, 4};

}  // namespace

std::vector<std::vector<Sample>> SamplesToFit(const ImproveContext& context,
                                              const Candidate& candidate) {
  const Model& model = candidate.model;
  std::vector<std::vector<Sample>> all;
  all.reserve(context.splits.size());
  for (const Split& split : context.splits) {
    if (split.has_texts() || candidate.options.mode != Mode::kStatic)
      all.push_back(split.fit);
  }
  if (context.splits.empty() && context.effort != Effort::kFast &&
      IsLanguageModel(model)) {
    for (const EntryPoint& entry : EntryPoints(model))
      all.push_back(SyntheticSamples(model, entry));
    std::erase_if(all, [](const auto& own) { return own.empty(); });
  }
  std::ranges::stable_sort(all, std::greater(), [&](const auto& own) {
    return WidestInput(model, own[0]) * std::ssize(own);
  });
  return all;
}

absl::StatusOr<TiedWeights> FindMatrices(const ImproveContext& context,
                                         const Candidate& candidate) {
  const PlanOptions& options = candidate.options;
  if (options.mode == Mode::kStatic
          ? std::ranges::none_of(context.splits, &Split::has_texts)
          : !options.is_narrow() && !IsLanguageModel(candidate.model))
    return TiedWeights();
  return FindTiedWeights(candidate, [](const PlannedWeights& one) {
    return one.is_symmetric && one.is_matrix();
  });
}

const Split* MainSplit(const ImproveContext& context, const Model& model) {
  if (context.splits.empty()) return nullptr;
  return &*std::ranges::max_element(
      context.splits, {}, [&](const Split& split) {
        return FindTokenPorts(model, EntryOf(model, split.subgraph))
            .has_value();
      });
}

absl::Status KeepIfBetter(const ImproveContext& context, const char* step,
                          bool is_trusted, Candidate before,
                          Candidate& candidate, AccuracyLog& log) {
  const Split* split = MainSplit(context, before.model);
  const auto undo_unless_trusted = [&] {
    if (!is_trusted) candidate = std::move(before);
    return absl::OkStatus();
  };
  if (split == nullptr || split->choose.empty() || !context.may_evaluate)
    return undo_unless_trusted();
  const Probes probes(before, split->subgraph, Probes::Kind::kLogits);
  if (probes.ids().empty()) return undo_unless_trusted();
  Evaluator evaluator = probes.MakeEvaluator(before.model, context.run);
  evaluator.KeepReferenceResults();
  const auto evaluate =
      [&](const Candidate& one) -> absl::StatusOr<Comparison> {
    QCAST_ASSIGN_OR_RETURN(Model model, probes.Build(one));
    return evaluator.OnSamples(
        std::move(model), Affordable(before.model, split->choose, kToChoose));
  };
  QCAST_ASSIGN_OR_RETURN(const Comparison with, evaluate(candidate));
  QCAST_ASSIGN_OR_RETURN(const Comparison without, evaluate(before));
  const bool is_kept =
      is_trusted ? !IsBetter(without, with) : IsBetter(with, without);
  if (!is_kept) candidate = std::move(before);
  candidate.NoteUsed(split->choose);
  log.steps.push_back({step, GainDb(with, without).value, is_kept});
  return absl::OkStatus();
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

int64_t WidestInput(const Model& model, const Sample& sample) {
  const Subgraph& graph = model.subgraphs[sample.subgraph];
  int64_t bytes = 1;
  for (const Operator& op : graph.operators) {
    if (!IsDenseLayer(graph, op)) continue;
    bytes = std::max(bytes, graph.tensors[op.inputs[0]].num_bytes());
  }
  return bytes * CallsOf(model, sample);
}

}  // namespace qcast
