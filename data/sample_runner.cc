#include "data/sample_runner.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "data/lockstep.h"

namespace qcast {

absl::Status AdaptInputs(const Model& model, Sample& sample) {
  const Subgraph& graph = model.subgraphs[sample.subgraph];
  QCAST_REQUIRE(sample.inputs.size() == graph.inputs.size(), "the model takes ",
                graph.inputs.size(), " inputs, not ", sample.inputs.size());
  for (size_t i = 0; i < sample.inputs.size(); ++i) {
    const Tensor& input = graph.tensors[graph.inputs[i]];
    Tensor& value = sample.inputs[i];
    if (value.type == input.type && value.quantization == input.quantization) {
      continue;
    }
    QCAST_ASSIGN_OR_RETURN(value, AdaptToInput(value, input));
  }
  return absl::OkStatus();
}

absl::Status SampleRunner::FeedBack(Sample& sample) const {
  const Subgraph& graph = program_.model().subgraphs[sample.subgraph];
  const std::vector<EntryPoint> points = EntryPoints(program_.model());
  const EntryPoint& point =
      *std::ranges::find(points, sample.subgraph, &EntryPoint::subgraph);
  for (const auto& [from, to] : state_.feedback) {
    const int output = FindPort(from, point.outputs, graph, graph.outputs);
    const int input = FindPort(to, point.inputs, graph, graph.inputs);
    QCAST_REQUIRE(output >= 0 && input >= 0,
                  "--feed: the model has no output '", from, "' or no input '",
                  to, "'. Its outputs are ", absl::StrJoin(point.outputs, ", "),
                  ".");
    if (last_subgraph_ != sample.subgraph) continue;
    QCAST_RETURN_IF_ERROR(program_.schedule(sample.subgraph).obstacle);
    QCAST_ASSIGN_OR_RETURN(sample.inputs[input],
                           At(AdaptToInput(last_outputs_[output],
                                           graph.tensors[graph.inputs[input]]),
                              "--feed"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> SampleRunner::RunText(
    const Sample& sample, const Observer& observer) {
  QCAST_ASSIGN_OR_RETURN(const Lockstep lockstep,
                         Lockstep::Create(program_, sample));
  Calls calls;
  QCAST_RETURN_IF_ERROR(lockstep.Add(sample, 0, 0, calls));
  QCAST_RETURN_IF_ERROR(
      lockstep.RunUpTo(Lockstep::kEnd, calls, executor_, observer));
  return std::vector{lockstep.Value(calls, lockstep.logits())};
}

absl::StatusOr<std::vector<Tensor>> SampleRunner::Run(
    Sample& sample, const Observer& observer) {
  if (sample.is_text()) return RunText(sample, observer);
  QCAST_RETURN_IF_ERROR(AdaptInputs(program_.model(), sample));
  const bool is_new =
      std::exchange(last_stream_, sample.stream) != sample.stream;
  if (is_new) last_subgraph_ = -1;
  if (!state_.feedback.empty()) QCAST_RETURN_IF_ERROR(FeedBack(sample));
  if (!state_.keep || is_new) executor_.ResetState();
  QCAST_ASSIGN_OR_RETURN(
      last_outputs_, executor_.Run(sample.subgraph, sample.inputs, observer));
  last_subgraph_ = sample.subgraph;
  return last_outputs_;
}

}  // namespace qcast
