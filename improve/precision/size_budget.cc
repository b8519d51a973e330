#include "improve/precision/size_budget.h"

#include <algorithm>

#include "evaluate/cut.h"
#include "evaluate/metric.h"
#include "evaluate/token_ports.h"
#include "improve/layerwise_runner.h"
#include "improve/planned_weights.h"
#include "improve/precision/cost_model.h"
#include "improve/precision/search.h"
#include "improve/split.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "rewrite/chunks.h"

namespace qcast {
namespace {

// For each matrix, of which a model may have hundreds.
constexpr WorkLimit kToMeasure = {2e10, 2};
constexpr size_t kMostSamples = 32;
constexpr int64_t kPaddingBytes = 64;

// Where there are logits, they are what counts.
Model EndingInResults(Model model, int subgraph) {
  const Subgraph& graph = model.subgraphs[subgraph];
  const auto ports = FindTokenPorts(model, EntryOf(model, subgraph));
  std::vector<TensorId> ids = ports ? std::vector{graph.outputs[ports->logits]}
                                    : LastResults(model, subgraph);
  std::erase_if(ids,
                [&](TensorId id) { return !graph.tensors[id].is_float(); });
  SetOutputs(ids, subgraph, model);
  return model;
}

// The KL divergence of a language model, or else the outputs' relative noise.
absl::StatusOr<double> Loss(const Model& model,
                            const std::vector<Sample>& samples,
                            const LayerwiseRunner& exact,
                            const LayerwiseRunner& changed) {
  const EntryPoint entry = EntryOf(model, samples[0].subgraph);
  const Labels none;
  QCAST_ASSIGN_OR_RETURN(const auto metrics, MakeMetrics({model, entry, none}));
  for (size_t i = 0; i < samples.size(); ++i) {
    Results results = {samples[i]};
    for (const TensorId id : model.subgraphs[entry.subgraph].outputs) {
      const Array expected = exact.Values(id)[i];
      const Array actual = changed.Values(id)[i];
      results.expected.push_back(
          {.shape = expected.shape, .data = expected.data});
      results.actual.push_back(
          {.shape = expected.shape,
           .data = (actual.shape == expected.shape ? actual : expected).data});
    }
    QCAST_ASSIGN_OR_RETURN(const Commit merge, metrics->Add(results));
    merge();
  }
  Comparison comparison;
  QCAST_RETURN_IF_ERROR(metrics->Report(comparison));
  double noise = 0;
  for (const Comparison::Output& output : comparison.outputs)
    noise += output.error.relative_noise();
  return comparison.language ? comparison.language->kl_divergence : noise;
}

// Rounds one matrix at a time, and runs the rest of the float model. Unlike
// blame, that needs no room for a second model.
absl::StatusOr<std::map<ConstantKey, double>> PredictLosses(
    const Model& whole, const std::vector<Sample>& samples,
    const TiedWeights& matrices, int threads) {
  const int subgraph = samples[0].subgraph;
  const Program program(EndingInResults(whole, subgraph), Device::kCpu);
  const Subgraph& graph = program.model().subgraphs[subgraph];
  const auto end = static_cast<int>(graph.operators.size());
  LayerwiseRunner start(program, samples, threads);
  for (const TensorId id : graph.outputs) start.Keep(id);
  LayerwiseRunner exact = start;
  QCAST_RETURN_IF_ERROR(exact.RunUpTo(end));
  std::map<ConstantKey, double> losses;
  for (int index = 0; index < end; ++index) {
    for (const TensorId id : graph.operators[index].inputs) {
      if (id == kNoTensor || !graph.tensors[id].is_constant()) continue;
      const ConstantKey key(graph.tensors[id]);
      if (!matrices.contains(key) || losses.contains(key)) continue;
      const PlannedWeights& matrix = matrices.at(key);
      QCAST_RETURN_IF_ERROR(start.RunUpTo(index));
      QCAST_ASSIGN_OR_RETURN(const Tensor rounded,
                             RoundToGrid(matrix.weights, matrix.type, threads));
      LayerwiseRunner changed = start;
      changed.Replace(matrix.weights, rounded);
      QCAST_RETURN_IF_ERROR(changed.RunUpTo(end));
      QCAST_ASSIGN_OR_RETURN(losses[key],
                             Loss(program.model(), samples, exact, changed));
    }
  }
  return losses;
}

PrecisionOption InInt8(const PlannedWeights& matrix) {
  const int64_t bytes =
      BytesToWiden(matrix.weights, matrix.type, std::ssize(matrix.readers)) +
      kPaddingBytes;
  PrecisionOption option = {.gain = 1, .cost = static_cast<double>(bytes)};
  for (const auto& [reader, input] : matrix.readers)
    option.overrides[reader] = {Level::kInt8Weights, "--max-size"};
  return option;
}

}  // namespace

absl::Status SpendBytes(int64_t spare,
                        const std::vector<std::vector<Sample>>& samples,
                        Candidate& candidate) {
  const Model& model = candidate.model;
  QCAST_ASSIGN_OR_RETURN(
      const TiedWeights matrices,
      FindTiedWeights(candidate, [&](const PlannedWeights& one) {
        return one.type.storage().bits() < 8 &&
               InInt8(one).cost <= static_cast<double>(spare);
      }));
  Allocation all;
  for (const auto& [key, matrix] : matrices)
    all.options.push_back(InInt8(matrix));
  if (all.cost() > static_cast<double>(spare) && !samples.empty()) {
    std::vector<Sample> few =
        *std::ranges::max_element(samples, {}, [&](const auto& own) {
          return FindTokenPorts(model, EntryOf(model, own[0].subgraph))
              .has_value();
        });
    few.resize(std::min(few.size(), kMostSamples));
    if (!candidate.calibration.reservoir.samples(1).empty())
      candidate.NoteUsed(few);
    QCAST_ASSIGN_OR_RETURN(
        auto losses, PredictLosses(model, Affordable(model, few, kToMeasure),
                                   matrices, candidate.options.threads));
    auto option = all.options.begin();
    for (const auto& [key, matrix] : matrices) (option++)->gain = losses[key];
  }
  QCAST_ASSIGN_OR_RETURN(
      const Allocation chosen,
      SearchPrecision({.options = [&](auto&&...) { return all.options; },
                       .max_cost = static_cast<double>(spare)}));
  candidate.options.overrides.merge(chosen.overrides());
  return absl::OkStatus();
}

}  // namespace qcast
