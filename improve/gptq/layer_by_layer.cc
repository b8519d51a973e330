// GPTQ for models whose moments do not fit memory at once. Each layer sees the
// inputs that the rounded layers before it make, and undoes a part of their
// errors.

#include <algorithm>

#include "base/interrupt.h"
#include "evaluate/acceptance.h"
#include "evaluate/token_ports.h"
#include "improve/balance/balance.h"
#include "improve/gptq/gptq.h"
#include "improve/matrices.h"
#include "improve/probes.h"
#include "ir/match.h"
#include "kernels/cpu/gemm.h"

namespace qcast {
namespace {

constexpr WorkLimit kToRound = {2.5e12, 16};
// For all samples' copies of one tensor. About ten are alive at a time.
constexpr int64_t kMostTensorBytes = 128 << 20;
constexpr size_t kLeastSamples = 3;
// Only one layer's moments are in memory, so their blocks can be large.
constexpr int64_t kLargestBlock = 4096;
constexpr int64_t kBatchRows = 1024;
constexpr int64_t kPanel = 192;

// A tensor's rows in both models, and the arrays that they point into.
struct RowPairs {
  std::vector<Array> arrays[2];
  Rows exact;
  Rows rounded;
};

// Some columns of a matrix.
struct Columns {
  const float* data;
  int64_t stride;
  int64_t count;
};

// sums += left' * right. A thread takes whole rows of it, so the result does
// not depend on the threads.
void AddCrossProduct(const Columns& left, const Columns& right, int64_t rows,
                     int threads, std::vector<float>& sums) {
  sums.resize(left.count * right.count);
  const auto add_panel = [&](int64_t panel) {
    const int64_t first = panel * kPanel;
    cpu::AddProduct(
        cpu::MatrixView{left.data + first, left.stride}.Transposed(),
        {right.data, right.stride},
        {std::min(kPanel, left.count - first), rows, right.count},
        &sums[first * right.count]);
    return absl::OkStatus();
  };
  Infallibly([&] {
    return ForEachIndex((left.count + kPanel - 1) / kPanel, threads,
                        [&] { return add_panel; });
  });
}

// The rounded rows from `start` on, and what they lack.
struct Batch {
  Batch(const RowPairs& rows, std::span<const float> factors, size_t start) {
    const size_t size = std::min<size_t>(kBatchRows, factors.size() - start);
    const auto gather = [&](const Rows& all) {
      return ScaledRows(std::span(all).subspan(start, size),
                        factors.subspan(start));
    };
    rounded = gather(rows.rounded);
    errors = gather(rows.exact);
    std::ranges::transform(errors, rounded, errors.begin(), std::minus());
    count = static_cast<int64_t>(size);
  }

  int64_t count = 0;
  std::vector<float> rounded;
  std::vector<float> errors;
};

// The other operand of the ADD that alone reads a lone layer's result.
TensorId ResidualOf(const Subgraph& graph, const Uses& uses, const Stop& stop) {
  const Operator& layer = graph.operators[stop.layers[0]];
  TensorId result = layer.outputs[0];
  int next = uses.sole_consumer(result);
  while (next != Uses::kNone && graph.operators[next].code == OpCode::RESHAPE) {
    result = graph.operators[next].outputs[0];
    next = uses.sole_consumer(result);
  }
  if (stop.layers.size() > 1 || next == Uses::kNone ||
      graph.operators[next].code != OpCode::ADD || layer.has_activation()) {
    return kNoTensor;
  }
  const std::vector<TensorId>& terms = graph.operators[next].inputs;
  const TensorId other = terms[terms[0] == result ? 1 : 0];
  return graph.tensors[other].shape == graph.tensors[result].shape ? other
                                                                   : kNoTensor;
}

// Runs the float model and the rounded one side by side.
class PairedRunner {
 public:
  PairedRunner(const Program& program, const std::vector<Sample>& samples,
               int threads)
      : graph_(program.model().subgraphs[samples[0].subgraph]),
        uses_(graph_),
        threads_(threads),
        exact_(program, samples, threads),
        rounded_(program, samples, threads) {}

  void Replace(const Tensor& weights, const Tensor& rounded) {
    rounded_.Replace(weights, rounded);
  }

  // What the stop's layers read. Empty if that is nothing.
  absl::StatusOr<RowPairs> RunTo(const Stop& stop) {
    QCAST_RETURN_IF_ERROR(exact_.RunUpTo(stop.layers[0]));
    QCAST_RETURN_IF_ERROR(rounded_.RunUpTo(stop.layers[0]));
    return RowsOf(stop.input, stop.columns);
  }

  LayerMoments Moments(const Stop& stop, const RowPairs& inputs,
                       bool with_drift) const {
    const int64_t outputs = MatrixKey(graph_, stop.layers[0]).shape[0];
    LayerMoments moments({.outputs = outputs, .channels = stop.columns},
                         kLargestBlock);
    const std::vector<float> factors = DampingFactors(inputs.rounded);
    moments.rows[0] = static_cast<float>(factors.size());
    const TensorId residual = ResidualOf(graph_, uses_, stop);
    // Several blocks would each undo the same errors.
    const RowPairs sums =
        with_drift && residual != kNoTensor && moments.blocks.size() == 1
            ? RowsOf(residual, outputs)
            : RowPairs();
    for (size_t start = 0; start < factors.size(); start += kBatchRows) {
      const Batch batch(inputs, factors, start);
      for (LayerMoments::Block& block : moments.blocks) {
        const Columns own = {&batch.rounded[block.first], stop.columns,
                             block.size};
        AddCrossProduct(own, own, batch.count, threads_, block.products);
        if (!with_drift) continue;
        AddCrossProduct(own,
                        {&batch.errors[block.first], stop.columns, block.size},
                        batch.count, threads_, block.drift);
        if (sums.exact.size() != factors.size()) continue;
        AddCrossProduct(
            own, {Batch(sums, factors, start).errors.data(), outputs, outputs},
            batch.count, threads_, block.residual_drift);
      }
    }
    return moments;
  }

 private:
  RowPairs RowsOf(TensorId id, int64_t columns) const {
    RowPairs rows = {{exact_.Values(id), rounded_.Values(id)}};
    rows.exact = SplitRows(rows.arrays[0], columns);
    rows.rounded = SplitRows(rows.arrays[1], columns);
    return rows.exact.size() == rows.rounded.size() ? rows : RowPairs();
  }

  const Subgraph& graph_;
  Uses uses_;
  int threads_;
  LayerwiseRunner exact_;
  LayerwiseRunner rounded_;
};

// Undoing drift pays only on samples like those that the model will get.
absl::Status RoundStop(const PairedRunner& runner, const Stop& stop,
                       const RowPairs& rows,
                       const std::vector<PlannedWeights>& matrices,
                       bool has_data, Candidate& candidate) {
  std::vector<float> lookups;
  for (const PlannedWeights& matrix : matrices) {
    const auto own =
        candidate.lookup_energies.find(ConstantKey(matrix.weights));
    if (own != candidate.lookup_energies.end()) lookups = own->second;
  }
  // A table has to stay what its lookups need.
  LayerMoments moments =
      runner.Moments(stop, rows, has_data && lookups.empty());
  std::vector<float> importance = ColumnEnergies(rows.rounded);
  for (LayerMoments::Block& block : moments.blocks) {
    for (int64_t k = 0; k < block.size && !lookups.empty(); ++k) {
      importance[block.first + k] += lookups[block.first + k];
      block.products[k * block.size + k] +=
          lookups[block.first + k] * moments.rows[0];
    }
  }
  return RunGptq({{moments, {}, matrices, {}, importance}}, {}, candidate);
}

absl::Status RoundAll(const std::vector<std::vector<Sample>>& all,
                      bool has_data, TiedWeights open, Candidate& candidate) {
  const Program program(candidate.model, Device::kCpu);
  std::vector<std::pair<Tensor, Tensor>> done;
  for (std::vector<Sample> samples : all) {
    const Subgraph& graph = program.model().subgraphs[samples[0].subgraph];
    const std::vector<Stop> stops =
        StopsFor(program, samples[0].subgraph, open);
    if (samples.size() < kLeastSamples || stops.empty()) continue;
    samples.resize(std::min(
        samples.size(), std::max<size_t>(kMostTensorBytes / WidestInput(graph),
                                         kLeastSamples)));
    PairedRunner runner(
        program, Affordable(program.model(), std::move(samples), kToRound),
        candidate.options.threads);
    for (const auto& [weights, rounded] : done)
      runner.Replace(weights, rounded);
    for (const Stop& stop : stops) {
      QCAST_ASSIGN_OR_RETURN(const RowPairs rows, runner.RunTo(stop));
      if (rows.exact.empty()) continue;
      const std::vector<PlannedWeights> matrices =
          TakeMatrices(graph, stop, open);
      if (matrices.empty()) continue;
      QCAST_RETURN_IF_ERROR(
          RoundStop(runner, stop, rows, matrices, has_data, candidate));
      for (const PlannedWeights& matrix : matrices) {
        const auto& [reader, input] = *matrix.readers.begin();
        if (!candidate.rounded.contains(reader)) continue;
        done.emplace_back(matrix.weights,
                          candidate.rounded.at(reader).constants.at(input));
        runner.Replace(done.back().first, done.back().second);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RoundLayerByLayer(const ImproveContext& context,
                               Candidate& candidate, AccuracyLog& log) {
  const std::vector<std::vector<Sample>> all = SamplesToFit(context, candidate);
  if (all.empty()) return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(const TiedWeights matrices, FindMatrices(candidate));
  const bool has_data = !context.splits.empty();
  // On synthetic samples it does as much harm as good, and none can choose.
  if (matrices.empty() || (!has_data && context.effort != Effort::kMax))
    return absl::OkStatus();
  for (const Split& split : context.splits) candidate.NoteUsed(split.fit);
  const Candidate nearest = candidate;
  QCAST_RETURN_IF_ERROR(RoundAll(all, has_data, matrices, candidate));
  if (!has_data || !context.may_evaluate || candidate.rounded.empty())
    return absl::OkStatus();
  // Where there are logits, they are what counts.
  const Split& split =
      *std::ranges::max_element(context.splits, {}, [&](const Split& own) {
        return FindTokenPorts(nearest.model,
                              EntryOf(nearest.model, own.subgraph))
            .has_value();
      });
  const Probes probes(nearest, split.subgraph, Probes::Kind::kLogits);
  if (split.choose.empty() || probes.ids().empty()) return absl::OkStatus();
  Evaluator evaluator = probes.MakeEvaluator(nearest.model, context.run);
  evaluator.KeepReferenceResults();
  const auto evaluate =
      [&](const Candidate& one) -> absl::StatusOr<Comparison> {
    QCAST_ASSIGN_OR_RETURN(Model model, probes.Build(one));
    return evaluator.OnSamples(std::move(model), split.choose);
  };
  QCAST_ASSIGN_OR_RETURN(const Comparison with, evaluate(candidate));
  QCAST_ASSIGN_OR_RETURN(const Comparison without, evaluate(nearest));
  const bool is_kept = !IsBetter(without, with);
  if (!is_kept) candidate = nearest;
  candidate.NoteUsed(split.choose);
  log.steps.push_back({"Hessian-based rounding, layer by layer",
                       GainDb(with, without).value, is_kept});
  return absl::OkStatus();
}

}  // namespace qcast
