#include "improve/layerwise_runner.h"

#include <algorithm>

#include "base/os/large.h"
#include "base/status.h"
#include "ir/control_flow.h"
#include "ir/match.h"

namespace qcast {
namespace {

bool HasState(const Model& model) {
  return AccessesVariables(model) ||
         std::ranges::any_of(model.subgraphs, [](const Subgraph& graph) {
           return std::ranges::any_of(graph.tensors, &Tensor::is_variable);
         });
}

}  // namespace

std::vector<Stop> FindStops(const Program& program, int subgraph) {
  const Subgraph& graph = program.model().subgraphs[subgraph];
  std::vector<Stop> stops;
  std::map<std::pair<TensorId, int>, size_t> places;
  for (const int index : program.schedule(subgraph).operators) {
    const Operator& op = graph.operators[index];
    if (!IsDenseLayer(graph, op)) continue;
    const int columns = graph.tensors[op.inputs[1]].shape[1];
    const auto [place, is_new] =
        places.emplace(std::pair(op.inputs[0], columns), stops.size());
    if (is_new) stops.push_back({op.inputs[0], columns});
    stops[place->second].layers.push_back(index);
  }
  return stops;
}

LayerwiseRunner::LayerwiseRunner(const Program& program, Lockstep lockstep,
                                 int subgraph, int threads)
    : program_(&program),
      lockstep_(std::move(lockstep)),
      subgraph_(subgraph),
      threads_(threads),
      has_state_(HasState(program.model())) {}

absl::StatusOr<LayerwiseRunner> LayerwiseRunner::Create(
    const Program& program, const std::vector<Sample>& samples, int threads) {
  QCAST_ASSIGN_OR_RETURN(Lockstep lockstep,
                         Lockstep::Create(program, samples[0]));
  LayerwiseRunner runner(program, std::move(lockstep), samples[0].subgraph,
                         threads);
  runner.executors_.resize(samples.size());
  for (const Sample& sample : samples)
    QCAST_RETURN_IF_ERROR(
        runner.lockstep_.Add(sample, 0, 0, runner.calls_.emplace_back()));
  return runner;
}

absl::Status LayerwiseRunner::RunUpTo(int index) {
  size_t workers = 0;
  absl::Status status =
      ForEachIndex(std::ssize(calls_), threads_, [&]() -> IndexWorker {
        return [&, worker = workers++](int64_t sample) {
          return lockstep_.RunUpTo(index, calls_[sample],
                                   OwnExecutor(has_state_ ? sample : worker));
        };
      });
  const std::vector<Operator>& operators =
      program_->model().subgraphs[subgraph_].operators;
  for (; next_ < std::min<int64_t>(index, std::ssize(operators)); ++next_) {
    for (const TensorId id : operators[next_].inputs) {
      if (id != kNoTensor) Evict(lockstep_.Constant(subgraph_, id).data.view());
    }
  }
  return status;
}

std::vector<Array> LayerwiseRunner::Values(TensorId id) const {
  std::vector<Array> arrays;
  arrays.reserve(calls_.size());
  for (const Calls& calls : calls_) {
    const Tensor value = lockstep_.Value(calls, id);
    arrays.push_back({value.shape, value.data});
  }
  return arrays;
}

std::vector<Array> LayerwiseRunner::ValuesAt(const Stop& stop,
                                             const Pick& pick) const {
  std::vector<Array> arrays;
  for (const Calls& calls : calls_) {
    for (const Calls::Call& call : calls.calls) {
      const std::optional<int> layer = lockstep_.NextAmong(call, stop.layers);
      if (!layer) continue;
      const TensorId id = pick ? pick(call.subgraph, *layer)
                               : program_->model()
                                     .subgraphs[call.subgraph]
                                     .operators[*layer]
                                     .inputs[0];
      if (call.values.contains(id)) arrays.push_back(call.values.at(id));
    }
  }
  return arrays;
}

Executor& LayerwiseRunner::OwnExecutor(size_t index) {
  std::shared_ptr<Executor>& executor = executors_[index];
  if (executor == nullptr) {
    executor = std::make_shared<Executor>(*program_);
  } else if (has_state_ && executor.use_count() > 1) {
    // Running on would change the state of the other copies of this runner.
    auto own = std::make_shared<Executor>(*program_);
    own->CopyStateFrom(*executor);
    executor = std::move(own);
  }
  return *executor;
}

}  // namespace qcast
