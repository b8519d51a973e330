#include "improve/gptq/layer_by_layer.h"

#include <algorithm>

#include "base/interrupt.h"
#include "improve/balance/balance.h"
#include "improve/gptq/gptq.h"
#include "improve/matrices.h"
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
constexpr int64_t kProductPanel = 192;

// A tensor's rows in both models, and the arrays that they point into.
struct RowPairs {
  std::vector<Array> arrays[2];
  Rows exact;
  Rows rounded;
};

// Some columns of a matrix.
struct ColumnSums {
  const float* data;
  int64_t stride;
  int64_t count;
};

// sums += left' * right. A thread takes whole rows of it, so the result does
// not depend on the threads.
void AddCrossProduct(const ColumnSums& left, const ColumnSums& right,
                     int64_t rows, int threads, std::vector<float>& sums) {
  sums.resize(left.count * right.count);
  const auto add_panel = [&](int64_t panel) {
    const int64_t first = panel * kProductPanel;
    cpu::AddProduct(
        cpu::MatrixView{left.data + first, left.stride}.Transposed(),
        {right.data, right.stride},
        {std::min(kProductPanel, left.count - first), rows, right.count},
        &sums[first * right.count]);
    return absl::OkStatus();
  };
  Infallibly([&] {
    return ForEachIndex((left.count + kProductPanel - 1) / kProductPanel,
                        threads, [&] { return add_panel; });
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

// The other operand of the ADD that alone reads a layer's result.
TensorId ResidualOf(const Subgraph& graph, const Uses& uses, int index) {
  const Operator& layer = graph.operators[index];
  TensorId result = layer.outputs[0];
  int next = uses.sole_consumer(result);
  while (next != Uses::kNone && graph.operators[next].code == OpCode::RESHAPE) {
    result = graph.operators[next].outputs[0];
    next = uses.sole_consumer(result);
  }
  if (next == Uses::kNone || graph.operators[next].code != OpCode::ADD ||
      layer.has_activation()) {
    return kNoTensor;
  }
  const std::vector<TensorId>& terms = graph.operators[next].inputs;
  const TensorId other = terms[terms[0] == result ? 1 : 0];
  return graph.tensors[other].num_elements() ==
                 graph.tensors[result].num_elements()
             ? other
             : kNoTensor;
}

// Runs the float model and the rounded one side by side.
class PairedRunner {
 public:
  PairedRunner(const Model& model, int subgraph, const LayerwiseRunner& start,
               int threads)
      : model_(model),
        graph_(model.subgraphs[subgraph]),
        uses_(model.subgraphs.begin(), model.subgraphs.end()),
        threads_(threads),
        exact_(start),
        rounded_(start) {}

  void Replace(const Tensor& weights, const Tensor& rounded) {
    rounded_.Replace(weights, rounded);
  }

  // What the stop's layers read. Empty if that is nothing.
  absl::StatusOr<RowPairs> RunTo(const Stop& stop) {
    QCAST_RETURN_IF_ERROR(exact_.RunUpTo(stop.layers[0]));
    QCAST_RETURN_IF_ERROR(rounded_.RunUpTo(stop.layers[0]));
    return RowsAt(stop, stop.columns);
  }

  LayerMoments Moments(const Stop& stop, const RowPairs& inputs,
                       bool with_drift) const {
    const int64_t outputs = MatrixKey(graph_, stop.layers[0]).shape[0];
    LayerMoments moments({.outputs = outputs, .channels = stop.columns},
                         kLargestBlock);
    const std::vector<float> factors = DampingFactors(inputs.rounded);
    moments.rows[0] = static_cast<float>(factors.size());
    const auto residual = [&](int subgraph, int layer) {
      return ResidualOf(model_.subgraphs[subgraph], uses_[subgraph], layer);
    };
    // Several blocks would each undo the same errors.
    const RowPairs sums =
        with_drift && stop.layers.size() == 1 && moments.blocks.size() == 1
            ? RowsAt(stop, outputs, residual)
            : RowPairs();
    for (size_t start = 0; start < factors.size(); start += kBatchRows) {
      const Batch batch(inputs, factors, start);
      for (LayerMoments::Block& block : moments.blocks) {
        const ColumnSums own = {&batch.rounded[block.first], stop.columns,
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
  RowPairs RowsAt(const Stop& stop, int64_t columns,
                  const LayerwiseRunner::Pick& pick = {}) const {
    RowPairs rows = {
        {exact_.ValuesAt(stop, pick), rounded_.ValuesAt(stop, pick)}};
    rows.exact = SplitRows(rows.arrays[0], columns);
    rows.rounded = SplitRows(rows.arrays[1], columns);
    return rows.exact.size() == rows.rounded.size() ? rows : RowPairs();
  }

  const Model& model_;
  const Subgraph& graph_;
  std::vector<Uses> uses_;  // By subgraph.
  int threads_;
  LayerwiseRunner exact_;
  LayerwiseRunner rounded_;
};

absl::Status RoundStop(const PairedRunner& runner, const Stop& stop,
                       const RowPairs& rows,
                       const std::vector<PlannedWeights>& matrices,
                       bool undoes_drift, Candidate& candidate) {
  std::vector<float> lookups;
  for (const PlannedWeights& matrix : matrices) {
    const auto own =
        candidate.lookup_energies.find(ConstantKey(matrix.weights));
    if (own != candidate.lookup_energies.end()) lookups = own->second;
  }
  // A table has to stay what its lookups need.
  LayerMoments moments =
      runner.Moments(stop, rows, undoes_drift && lookups.empty());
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

}  // namespace

absl::Status RoundMatrices(const std::vector<std::vector<Sample>>& all,
                           bool undoes_drift, TiedWeights open,
                           Candidate& candidate) {
  const Program program(candidate.model, Device::kCpu);
  std::vector<std::pair<Tensor, Tensor>> done;
  for (std::vector<Sample> samples : all) {
    const Subgraph& graph = program.model().subgraphs[samples[0].subgraph];
    const std::vector<Stop> stops =
        StopsFor(program, samples[0].subgraph, open);
    if (samples.size() < kLeastSamples || stops.empty()) continue;
    size_t count = 0;
    for (int64_t bytes = 0; count < samples.size(); ++count) {
      bytes += WidestInput(program.model(), samples[count]);
      if (bytes > kMostTensorBytes && count >= kLeastSamples) break;
    }
    samples.resize(count);
    const int threads = candidate.options.threads;
    QCAST_ASSIGN_OR_RETURN(
        const LayerwiseRunner start,
        LayerwiseRunner::Create(
            program, Affordable(program.model(), samples, kToRound), threads));
    PairedRunner runner(program.model(), samples[0].subgraph, start, threads);
    for (const auto& [weights, rounded] : done)
      runner.Replace(weights, rounded);
    for (const Stop& stop : stops) {
      QCAST_ASSIGN_OR_RETURN(const RowPairs rows, runner.RunTo(stop));
      if (rows.exact.empty()) continue;
      const std::vector<PlannedWeights> matrices =
          TakeMatrices(graph, stop, open);
      if (matrices.empty()) continue;
      QCAST_RETURN_IF_ERROR(
          RoundStop(runner, stop, rows, matrices, undoes_drift, candidate));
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

absl::Status RoundLayerByLayer(const ImproveContext& context,
                               Candidate& candidate, AccuracyLog& log) {
  const bool has_data = !context.splits.empty();
  // On synthetic samples it does as much harm as good, and none can choose.
  if (!has_data && context.effort != Effort::kMax) return absl::OkStatus();
  const std::vector<std::vector<Sample>> all = SamplesToFit(context, candidate);
  if (all.empty()) return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(const TiedWeights matrices,
                         FindMatrices(context, candidate));
  if (matrices.empty()) return absl::OkStatus();
  for (const Split& split : context.splits) candidate.NoteUsed(split.fit);
  Candidate nearest = candidate;
  // Undoing drift pays only on samples like those that the model will get.
  const bool is_own_text = has_data && context.splits[0].has_texts() &&
                           context.run.data.paths.empty();
  QCAST_RETURN_IF_ERROR(
      RoundMatrices(all, has_data && !is_own_text, matrices, candidate));
  if (candidate.rounded.empty()) return absl::OkStatus();
  return KeepIfBetter(context, "Hessian-based rounding, layer by layer",
                      /*is_trusted=*/true, std::move(nearest), candidate, log);
}

}  // namespace qcast
