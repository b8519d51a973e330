#include "improve/round/paired_runner.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"

namespace qcast {
namespace {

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

}  // namespace

ConstantKey MatrixKey(const Subgraph& graph, int layer) {
  return ConstantKey(graph.tensors[graph.operators[layer].inputs[1]]);
}

PairedRunner::PairedRunner(const Program& program,
                           const std::vector<Sample>& samples, int threads)
    : graph_(program.model().subgraphs[samples[0].subgraph]),
      uses_(graph_),
      threads_(threads),
      held_out_(std::clamp<size_t>(samples.size() / 8, 1, 8)),
      exact_(program, samples, threads),
      rounded_(program, samples, threads) {}

absl::StatusOr<bool> PairedRunner::RunTo(const Stop& stop) {
  QCAST_RETURN_IF_ERROR(exact_.RunUpTo(stop.layers[0]));
  QCAST_RETURN_IF_ERROR(rounded_.RunUpTo(stop.layers[0]));
  fit_ = judged_ = {};
  Split(stop.input, stop.columns, &LayerRows::inputs);
  const TensorId residual = ResidualOf(graph_, uses_, stop);
  if (residual != kNoTensor) {
    Split(residual, MatrixKey(graph_, stop.layers[0]).shape[0],
          &LayerRows::residuals);
  }
  const auto fits = [](LayerRows& rows) {
    const size_t count = rows.inputs.exact.size();
    if (rows.residuals.exact.size() != count ||
        rows.residuals.rounded.size() != count) {
      rows.residuals = {};
    }
    return count > 0 && rows.inputs.rounded.size() == count;
  };
  return fits(fit_) && fits(judged_);
}

absl::StatusOr<Tensor> PairedRunner::Choose(const MatrixRounder& rounder,
                                            const PlannedMatrix& matrix) {
  QCAST_ASSIGN_OR_RETURN(const Tensor plain, rounder.RoundToNearest(matrix));
  QCAST_ASSIGN_OR_RETURN(const Tensor fed, rounder.Round(matrix));
  const double ratio = OutputError(matrix.weights, plain, judged_, threads_) /
                       OutputError(matrix.weights, fed, judged_, threads_);
  const bool helps = ratio > 1 && std::isfinite(ratio);
  gains_db_.push_back(helps ? 10 * std::log10(ratio) : 0);
  return helps ? fed : plain;
}

void PairedRunner::Split(TensorId id, int64_t columns,
                         RowPairs LayerRows::* part) {
  for (const auto& [runner, side] : {std::pair(&exact_, &RowPairs::exact),
                                     {&rounded_, &RowPairs::rounded}}) {
    const std::vector<Array> values = runner->Values(id);
    judged_.*part.*side =
        SplitRows(std::span(values).first(held_out_), columns);
    fit_.*part.*side = SplitRows(std::span(values).subspan(held_out_), columns);
  }
}

}  // namespace qcast
