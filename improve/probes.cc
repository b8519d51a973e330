#include "improve/probes.h"

#include <algorithm>
#include <numeric>

#include "evaluate/cut.h"
#include "ir/op_description.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// Beyond this a sigmoid is within half a step of 0 or 1.
constexpr float kLargestLogit = 6;
constexpr size_t kBlameSamples = 24;

// Leaves out of logits what their reader cannot see.
Tensor AsSeenBy(OpCode reader, Tensor logits) {
  if (reader == OpCode::CUSTOM || logits.rank() == 0 ||
      logits.num_elements() == 0)
    return logits;
  const auto given = logits.values<float>();
  std::vector<float> values(given.begin(), given.end());
  const size_t width = logits.shape.back();
  for (size_t start = 0; start < values.size(); start += width) {
    const std::span<float> row(&values[start], width);
    if (reader == OpCode::LOGISTIC) {
      for (float& value : row) {
        value = std::clamp(value, -kLargestLogit, kLargestLogit);
      }
      continue;
    }
    // Masked logits are as good as any others that are far below the top.
    const float floor = std::ranges::max(row) - 10 * kLargestLogit;
    for (float& value : row) value = std::max(value, floor);
    const float mean =
        std::reduce(row.begin(), row.end()) / static_cast<float>(width);
    for (float& value : row) value -= mean;
  }
  logits.data = Buffer::Own(std::move(values));
  return logits;
}

}  // namespace

Probes::Probes(const Model& model, int subgraph, Kind kind)
    : subgraph_(subgraph) {
  const Subgraph& graph = model.subgraphs[subgraph];
  const Uses uses(graph);
  for (TensorId id : LastResults(model, subgraph)) {
    const Operator* op = Maker(graph, uses, id);
    const OpDescription* description =
        op != nullptr ? FindDescription(op->code) : nullptr;
    const bool takes_logits =
        description != nullptr &&
        (kind == Kind::kLogits || !graph.tensors[id].is_float()) &&
        (description->ranks_input || op->code == OpCode::LOGISTIC) &&
        uses.producer(op->inputs[0]) != Uses::kNone;
    if (takes_logits) id = op->inputs[0];
    if (!graph.tensors[id].is_float() || graph.tensors[id].is_constant())
      continue;
    ids_.push_back(id);
    readers_.push_back(takes_logits ? op->code : OpCode::CUSTOM);
  }
}

Evaluator Probes::MakeEvaluator(Model model, const RunOptions& run) const {
  SetOutputs(ids_, subgraph_, model);
  DropUnrunnable(model, subgraph_);
  return {std::move(model), subgraph_, run,
          [readers = readers_](size_t output, Tensor values) {
            return AsSeenBy(readers[output], std::move(values));
          }};
}

absl::StatusOr<Model> Probes::Build(const Candidate& candidate) const {
  QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(candidate));
  SetOutputs(ids_, subgraph_, planned.model);
  planned.plan.subgraphs[subgraph_].outputs.clear();
  QCAST_ASSIGN_OR_RETURN(Model model, CarryOut(std::move(planned)));
  QCAST_RETURN_IF_ERROR(MakeRunnable(model));
  DropUnrunnable(model, subgraph_);
  return model;
}

absl::StatusOr<std::map<TensorId, double>> Probes::FindBlame(
    Candidate candidate, std::vector<Sample> samples, int64_t runs,
    const RunOptions& run) const {
  // Names pair the tensors, and a model's own may be empty or repeated.
  candidate.scales.clear();
  Subgraph& graph = candidate.model.subgraphs[subgraph_];
  for (Operator& op : graph.operators) InheritNames(graph, Operator(op), op);
  for (size_t id = 0; id < graph.tensors.size(); ++id)
    absl::StrAppend(&graph.tensors[id].name, "#", id);
  QCAST_ASSIGN_OR_RETURN(Model model, Build(candidate));
  samples.resize(std::min(samples.size(), kBlameSamples));
  QCAST_ASSIGN_OR_RETURN(
      const Comparison comparison,
      MakeEvaluator(std::move(candidate.model), run)
          .OnSamples(std::move(model), std::move(samples),
                     {.with_layers = true, .blame_runs = runs}));
  std::map<TensorId, double> shares;
  for (const Comparison::Layer& layer : comparison.layers) {
    if (layer.influence > 0) shares[layer.tensor] = layer.influence;
  }
  return shares;
}

}  // namespace qcast
