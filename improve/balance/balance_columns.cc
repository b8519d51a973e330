// Scales the columns of matrices, and notes how much each one counts.

#include <algorithm>
#include <numeric>

#include "improve/balance/balance.h"
#include "improve/balance/column_groups.h"
#include "improve/matrices.h"

namespace qcast {
namespace {

constexpr WorkLimit kToBalance = {3e11, 4};

// How much each column of a layer's matrix counts, before it is scaled.
struct ColumnWeights {
  Place layer;
  std::vector<float> energies;
  std::vector<float> lookups;  // Empty for a matrix that is no table.
  const ColumnGroup* group;    // May be null.
};

ConstantKey MatrixKeyAt(const Model& model, const Place& layer) {
  const Subgraph& graph = model.subgraphs[layer.first];
  const auto op =
      std::ranges::find_if(graph.operators, [&](const Operator& op) {
        return !op.outputs.empty() && op.outputs[0] == layer.second;
      });
  return MatrixKey(graph, static_cast<int>(op - graph.operators.begin()));
}

}  // namespace

absl::Status BalanceColumns(const ImproveContext& context, Candidate& candidate,
                            AccuracyLog& log) {
  const std::vector<std::vector<Sample>> all = SamplesToFit(context, candidate);
  if (all.empty()) return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(TiedWeights open, FindMatrices(context, candidate));
  if (open.empty()) return absl::OkStatus();
  Model& model = candidate.model;
  const int threads = candidate.options.threads;
  std::vector<ColumnGroup> groups = FindColumnGroups(model);
  // Rows that share a scale have to stay alike.
  std::erase_if(groups, [&](const ColumnGroup& group) {
    return std::ranges::any_of(group.sources,
                               [&](auto& key) { return !open.contains(key); });
  });
  std::vector<ColumnWeights> found;
  std::vector<double> gains_db;
  const Program program(model, Device::kCpu);
  for (const std::vector<Sample>& samples : all) {
    const int subgraph = samples[0].subgraph;
    if (!context.splits.empty()) candidate.NoteUsed(samples);
    QCAST_ASSIGN_OR_RETURN(
        LayerwiseRunner runner,
        LayerwiseRunner::Create(program, Affordable(model, samples, kToBalance),
                                threads));
    for (const Stop& stop : StopsFor(program, subgraph, open)) {
      const absl::Status status = runner.RunUpTo(stop.layers[0]);
      // A model may demand more of its inputs than could be guessed.
      if (context.splits.empty() && !status.ok()) break;
      QCAST_RETURN_IF_ERROR(status);
      const std::vector<Array> values = runner.ValuesAt(stop);
      const Rows rows = SplitRows(values, stop.columns);
      const std::vector<PlannedWeights> matrices =
          TakeMatrices(model.subgraphs[subgraph], stop, open);
      if (rows.empty() || matrices.empty()) continue;
      const ConstantKey key(matrices[0].weights);
      const auto group =
          std::ranges::find_if(groups, [&](const ColumnGroup& group) {
            return group.matrices.contains(key);
          });
      const std::vector<float> energies = ColumnEnergies(rows);
      for (const PlannedWeights& matrix : matrices) {
        // Not a lookup, whose result goes to the MUL that undoes the factors.
        const Subgraph& graph = model.subgraphs[subgraph];
        const int layer = *std::ranges::find(
            stop.layers, ConstantKey(matrix.weights),
            [&](int index) { return MatrixKey(graph, index); });
        found.push_back({{subgraph, graph.operators[layer].outputs[0]},
                         energies,
                         std::vector(matrix.is_table ? energies.size() : 0,
                                     TableEnergy(energies)),
                         group != groups.end() ? &*group : nullptr});
      }
      if (group == groups.end() || !group->factors.empty()) continue;
      const Balance balance = ChooseBalance(matrices, rows);
      group->factors = balance.factors;
      gains_db.push_back(balance.gain_db);
    }
  }
  std::ranges::copy(ScaleColumns(groups, threads, model),
                    std::back_inserter(candidate.scales));
  for (size_t subgraph = 0; subgraph < model.subgraphs.size(); ++subgraph) {
    candidate.ranges[subgraph].resize(model.subgraphs[subgraph].tensors.size());
  }
  for (auto& [layer, energies, lookups, group] : found) {
    for (size_t k = 0; k < energies.size(); ++k) {
      const float square = group != nullptr && !group->factors.empty()
                               ? group->factors[k] * group->factors[k]
                               : 1;
      energies[k] /= square;
      if (!lookups.empty()) energies[k] += lookups[k] /= square;
    }
    const ConstantKey key = MatrixKeyAt(model, layer);
    candidate.options.importance[key] = energies;
    if (!lookups.empty()) candidate.lookup_energies[key] = lookups;
  }
  const double gain_db = std::reduce(gains_db.begin(), gains_db.end());
  if (!gains_db.empty())
    log.steps.push_back({"scaled columns, as predicted at each layer",
                         gain_db / static_cast<double>(gains_db.size()),
                         gain_db > 0});
  return absl::OkStatus();
}

}  // namespace qcast
