#include "calibrate/gpu/outputs.h"

#include <algorithm>
#include <list>
#include <map>

#include "calibrate/gpu/batches.h"
#include "data/sample_runner.h"
#include "quant/dense.h"

namespace qcast::gpu {
namespace {

// By the sample's index, then by output.
using Results = std::map<int64_t, std::vector<Tensor>>;

class OutputObserver final : public BatchObserver {
 public:
  OutputObserver(const Subgraph& graph, Results& results)
      : graph_(graph), results_(results) {}

  absl::Status Finish(const Batch& batch) override {
    for (size_t lane = 0; lane < batch.samples.size(); ++lane) {
      std::vector<Tensor>& outputs = results_[batch.samples[lane].index];
      for (const TensorId id : graph_.outputs) {
        const Tensor& tensor = graph_.tensors[id];
        const Array value =
            tensor.is_constant() ? Array::Of(tensor) : batch.values[lane][id];
        outputs.push_back({.name = tensor.name,
                           .type = tensor.type,
                           .shape = value.shape,
                           .quantization = tensor.quantization,
                           .data = value.data});
      }
    }
    return absl::OkStatus();
  }

 private:
  const Subgraph& graph_;
  Results& results_;
};

absl::StatusOr<Results> RunInBatches(const Setup& setup, const Program& program,
                                     SampleStream& samples,
                                     const ParallelOptions& parallel) {
  Results results;
  OutputObserver observer(setup.plan.graph(), results);
  std::list<SampleRunner> runners;
  QCAST_RETURN_IF_ERROR(
      RunBatches(setup, observer, samples, parallel, [&]() -> Worker {
        SampleRunner& runner = runners.emplace_back(program, StateOptions());
        return [&](Sample sample) -> absl::StatusOr<Commit> {
          QCAST_ASSIGN_OR_RETURN(const auto outputs, runner.Run(sample));
          return [&results, index = sample.index, outputs] {
            results[index] = outputs;
          };
        };
      }));
  return results;
}

// Codes, indices and truths may fall either way near a tie.
bool OutputMatches(const Tensor& on_gpu, const Tensor& on_cpu) {
  if (!on_cpu.is_float()) return on_gpu.shape == on_cpu.shape;
  const float magnitude =
      FindExtremes(on_cpu.values<float>()).range.magnitude();
  return std::ranges::equal(
      on_gpu.values<float>(), on_cpu.values<float>(),
      [&](float a, float b) { return Agree(a, b, magnitude); });
}

absl::Status CheckOutputs(const Setup& setup, const Program& program,
                          const std::vector<Sample>& samples) {
  SampleList list(samples);
  QCAST_ASSIGN_OR_RETURN(const Results on_gpu,
                         RunInBatches(setup, program, list, {.threads = 1}));
  SampleRunner runner(program, StateOptions());
  for (Sample sample : samples) {
    QCAST_ASSIGN_OR_RETURN(const auto on_cpu, runner.Run(sample));
    if (!std::ranges::equal(on_gpu.at(sample.index), on_cpu, OutputMatches)) {
      return absl::InternalError("it disagrees with the CPU on the outputs");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Outputs>> TryToRun(
    Session& session, const Program& program, const StreamOpener& open,
    const StateOptions& state, const ParallelOptions& parallel) {
  std::optional<Outputs> outputs;
  StreamJob job = {.state = state, .returns_outputs = true};
  job.check = [&](const Setup& setup, const std::vector<Sample>& samples) {
    return CheckOutputs(setup, program, samples);
  };
  job.run = [&](const Setup& setup, SampleStream& samples) -> absl::Status {
    QCAST_ASSIGN_OR_RETURN(const Results results,
                           RunInBatches(setup, program, samples, parallel));
    outputs.emplace(setup.plan.graph().outputs.size());
    for (const auto& [index, tensors] : results) {
      for (size_t i = 0; i < tensors.size(); ++i) {
        (*outputs)[i].push_back(tensors[i]);
      }
    }
    return absl::OkStatus();
  };
  QCAST_RETURN_IF_ERROR(OfferStream(session, program, open, job));
  return outputs;
}

}  // namespace qcast::gpu
