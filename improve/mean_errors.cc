#include "improve/mean_errors.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <utility>

#include "base/status.h"
#include "base/vectorized.h"
#include "evaluate/cut.h"
#include "evaluate/simulation.h"
#include "improve/linear_layer.h"
#include "improve/planned_weights.h"
#include "ir/edit.h"
#include "ir/geometry.h"

namespace qcast {
namespace {

// Those of one sample: by channel, over the values that are not clipped.
struct Errors {
  std::vector<float> sums;
  std::vector<float> counts;
};

QCAST_VECTORIZED void AddErrors(const Array& exact, const Array& actual,
                                const Range& range, Errors& errors) {
  if (exact.shape != actual.shape) return;
  const int64_t width = std::ssize(errors.sums);
  float* sum = errors.sums.data();
  float* count = errors.counts.data();
  const float low = range.min;
  const float high = range.max;
  for (int64_t start = 0; start < std::ssize(exact.floats()); start += width) {
    const float* wanted = exact.as<float>() + start;
    const float* given = actual.as<float>() + start;
#pragma omp simd
    for (int64_t c = 0; c < width; ++c) {
      const float is_below = wanted[c] < high ? 1 : 0;
      const float weight = wanted[c] > low ? is_below : 0;
      sum[c] += weight * (given[c] - wanted[c]);
      count[c] += weight;
    }
  }
}

// The mean, shrunk by its standard error (James and Stein, 1961).
float MeanError(const std::vector<Errors>& samples, size_t channel) {
  double sum = 0;
  double count = 0;
  double squares = 0;
  for (const Errors& own : samples) {
    sum += own.sums[channel];
    count += own.counts[channel];
    squares += std::pow(own.counts[channel], 2);
  }
  const double mean = sum / count;
  // With one sample that has values, nothing shows how they spread.
  const double freedom = count * count - squares;
  double variance = 0;
  for (const Errors& own : samples)
    variance +=
        std::pow(own.sums[channel] - mean * own.counts[channel], 2) / freedom;
  return freedom > 0 && mean * mean > variance
             ? static_cast<float>(mean - variance / mean)
             : 0;
}

struct Corrected {
  Range range;  // Its errors show only within this.
  int64_t outputs;
  std::vector<Errors> errors;  // By sample.
};
using Layers = std::map<int, Corrected>;  // By operator.

// Both models run side by side. After each layer the rounded one goes on from
// the exact result, as it will on average once that layer is corrected. So one
// pass serves all layers.
absl::StatusOr<std::vector<Errors>> FindErrors(
    const Subgraph& graph, const Uses& uses, const Layers& layers,
    const Sample& sample, Simulator& exact, Simulator& rounded) {
  QCAST_ASSIGN_OR_RETURN(Values wanted, exact.Load(sample.inputs));
  QCAST_ASSIGN_OR_RETURN(Values actual, rounded.Load(sample.inputs));
  exact.ResetState();
  rounded.ResetState();
  exact.Round(graph.inputs, wanted);
  rounded.Round(graph.inputs, actual);
  std::vector<Errors> errors;
  for (int index = 0; index <= layers.rbegin()->first; ++index) {
    const Operator& op = graph.operators[index];
    QCAST_RETURN_IF_ERROR(exact.Compute(index, wanted));
    QCAST_RETURN_IF_ERROR(rounded.Compute(index, actual));
    if (const auto layer = layers.find(index); layer != layers.end()) {
      const TensorId id = op.outputs[0];
      const std::vector<float> zeros(layer->second.outputs);
      errors.push_back({zeros, zeros});
      AddErrors(wanted[id], std::exchange(actual[id], wanted[id]),
                layer->second.range, errors.back());
    }
    exact.Round(index, wanted);
    rounded.Round(index, actual);
    for (const TensorId id : op.inputs) {
      if (id != kNoTensor && uses.consumers(id).back() == index)
        wanted[id] = actual[id] = {};
    }
  }
  return errors;
}

}  // namespace

absl::Status CorrectMeanErrors(Candidate& candidate, int subgraph) {
  if (!candidate.shift_samples.contains(subgraph)) return absl::OkStatus();
  const std::vector<Sample>& samples = candidate.shift_samples[subgraph];
  std::erase_if(candidate.shifts, [&](const auto& entry) {
    return entry.first.first == subgraph;
  });
  QCAST_ASSIGN_OR_RETURN(FakeQuantized fake, FakeQuantize(candidate, subgraph));
  Model model = candidate.model;
  DropUnrunnable(model, subgraph);
  DropUnrunnable(fake.model, subgraph);
  const auto found = FindLayers(model, subgraph);
  const Uses uses(model.subgraphs[subgraph]);
  Layers layers;
  for (int index = 0; index < std::ssize(found); ++index) {
    Operator& op = fake.model.subgraphs[subgraph].operators[index];
    if (!found[index] || op.input(found[index]->bias) == kNoTensor ||
        !fake.rounding[op.outputs[0]] ||
        uses.sole_consumer(model.subgraphs[subgraph]
                               .operators[index]
                               .inputs[found[index]->bias]) == Uses::kNone)
      continue;
    layers[index] = {fake.rounding[op.outputs[0]]->range().ClampedTo(
                         *FusedClamp(op.attributes)),
                     found[index]->outputs};
    op.attributes.activation = Activation::NONE;
  }
  if (layers.empty()) return absl::OkStatus();
  // What a range of the user's does is meant, so both models do it.
  std::vector<std::optional<UniformType>> pinned = fake.rounding;
  for (size_t id = 0; id < pinned.size(); ++id) {
    if (id >= candidate.ranges[subgraph].size() ||
        !candidate.ranges[subgraph][id].is_pinned)
      pinned[id].reset();
  }
  const Simulation exact(std::move(model), subgraph, std::move(pinned));
  const Simulation rounded(std::move(fake.model), subgraph,
                           std::move(fake.rounding));
  SampleList list(samples);
  QCAST_RETURN_IF_ERROR(ForEachSample(
      list, {.threads = candidate.options.threads}, [&]() -> Worker {
        return [&, first = std::make_shared<Simulator>(exact),
                second = std::make_shared<Simulator>(rounded)](
                   const Sample& sample) -> absl::StatusOr<Commit> {
          QCAST_ASSIGN_OR_RETURN(
              std::vector<Errors> errors,
              FindErrors(exact.graph(), uses, layers, sample, *first, *second));
          return [&layers, errors = std::move(errors)] {
            auto own = errors.begin();
            for (auto& [index, layer] : layers) layer.errors.push_back(*own++);
          };
        };
      }));
  for (const auto& [index, layer] : layers) {
    std::vector<float>& shifts =
        candidate
            .shifts[{subgraph, rounded.graph().operators[index].outputs[0]}];
    for (int64_t c = 0; c < layer.outputs; ++c)
      shifts.push_back(-MeanError(layer.errors, c));
  }
  return absl::OkStatus();
}

}  // namespace qcast
