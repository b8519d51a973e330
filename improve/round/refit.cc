#include "improve/round/refit.h"

#include <algorithm>
#include <list>

#include "evaluate/simulation.h"
#include "ir/control_flow.h"
#include "ir/edit.h"
#include "kernels/cpu/gemm.h"
#include "targets/cost.h"

namespace qcast {
namespace {

// Every sample's live tensors are held at once, in two versions.
constexpr int64_t kLiveBytes = int64_t{1} << 30;
constexpr int64_t kLeastSamples = 4;

Operand View(const Array& array) {
  return {.shape = array.shape, .data = array.as<float>()};
}

// By row, then by output: the weights times the inputs' errors.
std::vector<float> Drift(const LinearLayer& layer,
                         std::span<const float> weights, const Patches& exact,
                         const Patches& actual) {
  const int64_t outputs = layer.group_outputs();
  const int64_t rows = std::ssize(exact.positions);
  std::vector<float> matrix(weights.size());
  layer.ForEachWeight([&](int64_t i, int64_t output, int64_t column) {
    matrix[column * outputs + output % outputs] = weights[i];
  });
  std::vector<float> errors(exact.inputs.size());
  std::ranges::transform(actual.inputs, exact.inputs, errors.begin(),
                         std::minus());
  std::vector<float> drift(rows * layer.outputs);
  for (int64_t group = 0; group < layer.groups && rows > 0; ++group) {
    const int64_t first = group * layer.columns();
    std::vector<float> part(rows * outputs);
    cpu::AddProduct({&errors[first], layer.groups * layer.columns()},
                    {&matrix[first * outputs], outputs},
                    {rows, layer.columns(), outputs}, part.data());
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(&part[row * outputs], outputs,
                  &drift[row * layer.outputs + group * outputs]);
    }
  }
  return drift;
}

class Refitter {
 public:
  Refitter(const Model& model, const SubgraphPlan& plan,
           const std::vector<Sample>& samples, int threads)
      : model_(model),
        subgraph_(samples[0].subgraph),
        graph_(model.subgraphs[subgraph_]),
        plan_(plan),
        samples_(samples),
        threads_(threads),
        program_(model, Device::kCpu) {}

  absl::StatusOr<std::map<TensorId, RoundedLayer>> Run(
      const RoundOptions& options) {
    const Simulation simulation(program_, subgraph_);
    for (const Sample& sample : samples_) {
      QCAST_ASSIGN_OR_RETURN(exact_.emplace_back(),
                             Simulator(simulation).Load(sample.inputs));
    }
    actual_ = exact_;
    const auto layers = FindLayers(model_, subgraph_);
    const Uses uses(graph_);
    std::map<TensorId, RoundedLayer> rounded;
    for (int index = 0; index < std::ssize(graph_.operators); ++index) {
      const Operator& op = graph_.operators[index];
      if (!std::ranges::binary_search(program_.schedule(subgraph_).operators,
                                      index)) {
        continue;
      }
      QCAST_RETURN_IF_ERROR(Step(program_, index, {}, exact_));
      const OperatorPlan& step = plan_.operators[index];
      Model changed = model_;
      if (const std::optional<LinearLayer>& layer = layers[index];
          layer && HasPatches(op) && step.inputs[layer->weights]) {
        QCAST_ASSIGN_OR_RETURN(const LayerMoments moments,
                               Measure(index, *layer));
        QCAST_ASSIGN_OR_RETURN(
            rounded[op.outputs[0]],
            RoundLayer(graph_, op, *step.inputs[layer->weights], moments, {},
                       options));
        Subgraph& graph = changed.subgraphs[subgraph_];
        rounded[op.outputs[0]].ApplyTo(graph, graph.operators[index]);
      }
      QCAST_RETURN_IF_ERROR(Step(Program(std::move(changed), Device::kCpu),
                                 index, step, actual_));
      for (const TensorId id : op.inputs) {
        if (id == kNoTensor || uses.consumers(id).back() != index) continue;
        for (size_t i = 0; i < samples_.size(); ++i) {
          exact_[i][id] = actual_[i][id] = {};
        }
      }
    }
    return rounded;
  }

 private:
  Array Input(const Operator& op, const OperatorPlan& step, int position,
              const Values& values) const {
    const TensorId id = op.inputs[position];
    const bool is_rounded = step.precision == Precision::kInteger &&
                            step.inputs[position] && values[id].has_value() &&
                            !graph_.tensors[id].is_constant();
    return is_rounded ? Rounded(values[id], *step.inputs[position])
                      : values[id];
  }

  // Runs an operator on every sample, and rounds as `step` says.
  absl::Status Step(const Program& program, int index, const OperatorPlan& step,
                    std::vector<Values>& samples) const {
    const Operator& op = graph_.operators[index];
    std::list<Executor> executors;
    return ForEachIndex(std::ssize(samples), threads_, [&]() -> IndexWorker {
      return [&, &executor = executors.emplace_back(program)](int64_t sample) {
        Values values(program.model().subgraphs[subgraph_].tensors.size());
        for (int i = 0; i < std::ssize(op.inputs); ++i) {
          if (op.inputs[i] == kNoTensor) continue;
          values[op.inputs[i]] = Input(op, step, i, samples[sample]);
        }
        executor.ResetState();
        QCAST_RETURN_IF_ERROR(executor.RunOperator(subgraph_, index, values));
        for (size_t i = 0; i < op.outputs.size(); ++i) {
          const Array& result = values[op.outputs[i]];
          samples[sample][op.outputs[i]] =
              i < step.outputs.size() && step.outputs[i]
                  ? Rounded(result, *step.outputs[i])
                  : result;
        }
        return absl::OkStatus();
      };
    });
  }

  absl::StatusOr<LayerMoments> Measure(int index,
                                       const LinearLayer& layer) const {
    const Operator& op = graph_.operators[index];
    const Tensor& weights = graph_.tensors[op.inputs[layer.weights]];
    std::vector<Patches> exact;
    std::vector<Patches> parts;
    for (size_t i = 0; i < samples_.size(); ++i) {
      const auto gather = [&](const Array& input) {
        return GatherInputs(op, layer, weights.shape, View(input),
                            samples_[i].index, std::ssize(samples_));
      };
      QCAST_ASSIGN_OR_RETURN(Patches wanted,
                             gather(exact_[i][op.inputs[layer.data]]));
      QCAST_ASSIGN_OR_RETURN(
          Patches given,
          gather(Input(op, plan_.operators[index], layer.data, actual_[i])));
      GatherActivity(op, layer, View(exact_[i][op.outputs[0]]), given);
      exact.push_back(std::move(wanted));
      parts.push_back(std::move(given));
    }
    Patches actual = Patches::Join(parts);
    actual.drift =
        Drift(layer, weights.values<float>(), Patches::Join(exact), actual);
    LayerMoments moments(layer);
    moments.Add(std::move(actual));
    moments.Finish();
    return moments;
  }

  const Model& model_;
  int subgraph_;
  const Subgraph& graph_;
  const SubgraphPlan& plan_;
  const std::vector<Sample>& samples_;
  int threads_;
  Program program_;
  std::vector<Values> exact_;  // By sample.
  std::vector<Values> actual_;
};

}  // namespace

absl::StatusOr<std::map<TensorId, RoundedLayer>> RefitLayers(
    const Model& model, const SubgraphPlan& plan, std::vector<Sample> samples,
    const RoundOptions& options, int threads) {
  const Subgraph& graph = model.subgraphs[samples[0].subgraph];
  const auto holds_codes = [](const Tensor& tensor) {
    return tensor.quantization && !tensor.is_constant();
  };
  if (std::ranges::any_of(graph.tensors, holds_codes) ||
      AccessesVariables(model)) {
    return std::map<TensorId, RoundedLayer>();
  }
  const int64_t bytes = 2 * PeakActivationBytes(model, samples[0].subgraph) + 1;
  samples.resize(std::min(std::ssize(samples),
                          std::max(kLiveBytes / bytes, kLeastSamples)));
  return Refitter(model, plan, samples, threads).Run(options);
}

}  // namespace qcast
