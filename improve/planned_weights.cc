#include "improve/planned_weights.h"

#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "rewrite/chunks.h"

namespace qcast {

absl::StatusOr<std::vector<PlannedWeights>> FindPlannedWeights(
    const Candidate& candidate) {
  QCAST_ASSIGN_OR_RETURN(const Planned planned, PlanCandidate(candidate));
  std::vector<PlannedWeights> all;
  for (int subgraph = 0; subgraph < std::ssize(planned.plan.subgraphs);
       ++subgraph) {
    const Subgraph& graph = planned.model.subgraphs[subgraph];
    for (size_t index = 0; index < graph.operators.size(); ++index) {
      const Operator& op = graph.operators[index];
      const OperatorPlan& step =
          planned.plan.subgraphs[subgraph].operators[index];
      for (int i = 0; i < std::ssize(step.inputs) && !op.outputs.empty(); ++i) {
        if (!step.inputs[i]) continue;
        const Tensor& weights = graph.tensors[op.inputs[i]];
        if (!weights.is_constant() || weights.grid) continue;
        const bool is_dense = op.code == OpCode::FULLY_CONNECTED;
        all.push_back({weights,
                       *step.inputs[i],
                       {{{subgraph, op.outputs[0]}, i}},
                       step.treatment.weights.is_symmetric,
                       is_dense && step.precision == Precision::kHybrid,
                       !is_dense});
      }
    }
  }
  return all;
}

absl::StatusOr<TiedWeights> FindTiedWeights(
    Candidate candidate,
    const std::function<bool(const PlannedWeights&)>& is_wanted) {
  candidate.options.searches_scales = false;
  QCAST_ASSIGN_OR_RETURN(const std::vector<PlannedWeights> all,
                         FindPlannedWeights(candidate));
  TiedWeights tied;
  for (const PlannedWeights& one : all) {
    if (!is_wanted(one)) continue;
    PlannedWeights& joined =
        tied.try_emplace(ConstantKey(one.weights), one).first->second;
    if (joined.type != one.type) continue;
    joined.readers.insert(one.readers.begin(), one.readers.end());
    joined.rounds_input = joined.rounds_input || one.rounds_input;
    joined.is_table = joined.is_table || one.is_table;
  }
  return tied;
}

absl::StatusOr<Tensor> RoundToGrid(const Tensor& weights,
                                   const UniformType& type, int threads) {
  Tensor form = ActivationLike(weights, "");
  form.grid = type;
  return ConvertInChunks(
      weights, std::move(form), threads,
      [&](const Chunk& chunk) -> absl::StatusOr<Tensor> {
        QCAST_ASSIGN_OR_RETURN(const UniformType own, TypeOfChunk(type, chunk));
        QCAST_ASSIGN_OR_RETURN(const Tensor codes, Quantize(chunk.rows, own));
        return ToFloat32(codes);
      });
}

absl::StatusOr<FakeQuantized> FakeQuantize(const Candidate& candidate,
                                           int subgraph) {
  QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(candidate));
  Subgraph& graph = planned.model.subgraphs[subgraph];
  std::vector<std::optional<UniformType>> rounding(graph.tensors.size());
  for (size_t index = 0; index < graph.operators.size(); ++index) {
    const Operator& op = graph.operators[index];
    const OperatorPlan& step =
        planned.plan.subgraphs[subgraph].operators[index];
    const OpDescription* description = FindDescription(op.code);
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (!step.inputs[i]) continue;
      Tensor& input = graph.tensors[op.inputs[i]];
      if (!input.is_constant()) {
        if (!rounding[op.inputs[i]]) rounding[op.inputs[i]] = step.inputs[i];
      } else if (description != nullptr &&
                 description->role(i) != Role::kBias &&
                 input.grid != step.inputs[i]) {
        QCAST_ASSIGN_OR_RETURN(
            input, RoundToGrid(input, *step.inputs[i], planned.threads));
      }
    }
    for (size_t i = 0; i < op.outputs.size(); ++i)
      rounding[op.outputs[i]] = step.outputs[i];
  }
  return FakeQuantized{std::move(planned.model), std::move(rounding)};
}

}  // namespace qcast
