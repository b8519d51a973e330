#include "improve/layerwise_runner.h"

#include <algorithm>

#include "base/os/large.h"
#include "base/status.h"
#include "ir/control_flow.h"
#include "ir/edit.h"
#include "ir/geometry.h"
#include "ir/match.h"
#include "kernels/cpu/gemm.h"
#include "kernels/dispatch.h"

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

LayerwiseRunner::LayerwiseRunner(const Program& program,
                                 const std::vector<Sample>& samples,
                                 int threads)
    : program_(&program),
      subgraph_(samples[0].subgraph),
      graph_(&program.model().subgraphs[subgraph_]),
      threads_(threads),
      has_state_(HasState(program.model())),
      last_readers_(graph_->tensors.size()),
      executors_(samples.size()) {
  for (const int index : program.schedule(subgraph_).operators) {
    for (const TensorId id : graph_->operators[index].inputs) {
      if (id != kNoTensor) last_readers_[id] = index;
    }
  }
  for (const Sample& sample : samples) {
    std::vector<Array>& values = values_.emplace_back(graph_->tensors.size());
    for (size_t i = 0; i < sample.inputs.size(); ++i) {
      values[graph_->inputs[i]] = Array::Of(sample.inputs[i]);
    }
  }
}

absl::Status LayerwiseRunner::RunUpTo(int index) {
  const std::vector<int>& all = program_->schedule(subgraph_).operators;
  const std::span operators(
      std::ranges::lower_bound(all, next_),
      std::ranges::lower_bound(all, std::max(index, next_)));
  next_ = std::max(index, next_);
  size_t workers = 0;
  absl::Status status =
      ForEachIndex(std::ssize(values_), threads_, [&]() -> IndexWorker {
        return [&, worker = workers++](int64_t sample) {
          return Run(operators, OwnExecutor(has_state_ ? sample : worker),
                     values_[sample]);
        };
      });
  for (const int done : operators) {
    for (const TensorId id : graph_->operators[done].inputs) {
      if (id != kNoTensor) Evict(Constant(id).data.view());
    }
  }
  return status;
}

void LayerwiseRunner::Replace(const Tensor& constant,
                              const Tensor& replacement) {
  const ConstantKey key(constant);
  for (TensorId id = 0; id < std::ssize(graph_->tensors); ++id) {
    if (IsFloatConstant(*graph_, id) &&
        key == ConstantKey(graph_->tensors[id])) {
      replacements_[id] = replacement;
    }
  }
}

void LayerwiseRunner::Keep(TensorId id) {
  last_readers_[id] = static_cast<int>(graph_->operators.size());
}

std::vector<Array> LayerwiseRunner::Values(TensorId id) const {
  std::vector<Array> arrays(values_.size());
  std::ranges::transform(values_, arrays.begin(),
                         [&](const auto& values) { return values[id]; });
  return arrays;
}

const Tensor& LayerwiseRunner::Constant(TensorId id) const {
  const auto replacement = replacements_.find(id);
  return replacement != replacements_.end() ? replacement->second
                                            : graph_->tensors[id];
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

absl::Status LayerwiseRunner::Run(std::span<const int> operators,
                                  Executor& executor,
                                  std::vector<Array>& values) const {
  for (const int index : operators) {
    const Operator& op = graph_->operators[index];
    const bool is_replaced =
        std::ranges::any_of(
            op.inputs,
            [&](TensorId id) { return replacements_.contains(id); }) &&
        FindDescription(op.code) != nullptr &&
        InputsWithRole(op, Role::kState).empty();
    QCAST_RETURN_IF_ERROR(IsDenseLayer(*graph_, op)
                              ? At(RunDense(op, values), Describe(*graph_, op))
                          : is_replaced
                              ? RunReplaced(op, values)
                              : executor.RunOperator(subgraph_, index, values));
    for (const auto* ids : {&op.inputs, &op.outputs}) {
      for (const TensorId id : *ids) {
        if (id != kNoTensor && last_readers_[id] <= index) values[id] = {};
      }
    }
  }
  return absl::OkStatus();
}

// The executor's kernel would keep a packed copy of every matrix.
absl::Status LayerwiseRunner::RunDense(const Operator& op,
                                       std::vector<Array>& values) const {
  const Array& input = values[op.inputs[0]];
  const Tensor& weights = Constant(op.inputs[1]);
  const Operand data = {.shape = input.shape};
  const Operand matrix = Operand::Of(weights);
  Operand result;
  QCAST_REQUIRE(input.has_value(), "its input has not been computed");
  QCAST_RETURN_IF_ERROR(InferShapes(*FindDescription(op.code),
                                    {&op, {&data, &matrix}, {&result}}));
  const Array output = Array::Allocate(result.shape, result.num_bytes());
  const int64_t outputs = weights.shape[0];
  const int64_t columns = weights.shape[1];
  const int64_t rows = result.size() / outputs;
  std::ranges::fill(output.floats(), 0);
  for (int64_t row = 0; row < rows && op.input(2) != kNoTensor; ++row) {
    std::ranges::copy(Constant(op.inputs[2]).values<float>(),
                      output.as<float>() + row * outputs);
  }
  cpu::AddProduct(
      {input.as<float>(), columns},
      cpu::MatrixView{weights.values<float>().data(), columns}.Transposed(),
      {rows, columns, outputs}, output.as<float>());
  if (const Range clamp = *FusedClamp(op.attributes); clamp != Range::All()) {
    for (float& value : output.floats()) value = clamp.Clamp(value);
  }
  values[op.outputs[0]] = output;
  return absl::OkStatus();
}

// The executor knows only the model's own constants.
absl::Status LayerwiseRunner::RunReplaced(const Operator& op,
                                          std::vector<Array>& values) const {
  Subgraph graph;
  Operator alone = op;
  for (auto* ids : {&alone.inputs, &alone.outputs}) {
    for (TensorId& id : *ids) {
      if (id == kNoTensor) continue;
      Tensor tensor = Constant(id);
      if (values[id].has_value()) {
        tensor.shape = values[id].shape;
        tensor.data = values[id].data;
      }
      id = AddTensor(graph, std::move(tensor));
    }
  }
  QCAST_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                         Evaluate(graph, alone));
  for (size_t i = 0; i < results.size(); ++i) {
    values[op.outputs[i]] = Array::Of(results[i]);
  }
  return absl::OkStatus();
}

}  // namespace qcast
