#include "evaluate/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "base/status.h"
#include "base/vectorized.h"
#include "evaluate/simulation.h"

namespace qcast {
namespace {

// Each list is by channel.
enum SumList {
  kGains,
  kValues,
  kSquares,
  kBelow,
  kAbove,
  kLowest,
  kHighest,
  kLists
};

QCAST_VECTORIZED void AddRows(const Array& values, const Array& slopes,
                              const ChannelExtremes& thresholds, float* sums) {
  const int64_t count = values.shape.back();
  const float* lows = thresholds.lows.data();
  const float* highs = thresholds.highs.data();
  for (int64_t start = 0; start < std::ssize(values.floats()); start += count) {
    const float* x = values.as<float>() + start;
    const float* slope = slopes.as<float>() + start;
#pragma omp simd
    for (int64_t c = 0; c < count; ++c) {
      const auto larger = [](float a, float b) { return a > b ? a : b; };
      const float energy = slope[c] * slope[c];
      const float below = larger(lows[c] - x[c], 0);
      const float above = larger(x[c] - highs[c], 0);
      sums[kGains * count + c] += x[c] != 0 ? energy : 0;
      sums[kValues * count + c] += x[c];
      sums[kSquares * count + c] += x[c] * x[c];
      sums[kBelow * count + c] += slope[c] * below;
      sums[kAbove * count + c] += slope[c] * above;
      sums[kLowest * count + c] = larger(sums[kLowest * count + c], below);
      sums[kHighest * count + c] = larger(sums[kHighest * count + c], above);
    }
  }
}

struct Sums {
  Sums() = default;

  // Of one sample.
  Sums(const Array& values, const Array& gradient, ChannelExtremes thresholds)
      : width(values.shape.back()),
        lists(kLists * width),
        rows(static_cast<float>(
            NumElements(values.shape, 0, std::ssize(values.shape) - 1))) {
    thresholds.lows.resize(width);
    thresholds.highs.resize(width);
    const Array slopes =
        gradient.has_value() ? gradient : Array::Zeros(values.shape);
    AddRows(values, slopes, thresholds, lists.data());
    for (float& sum : std::span(lists).subspan(kBelow * width)) sum *= sum;
  }

  void Merge(const Sums& other) {
    width = std::max(width, other.width);
    lists.resize(kLists * width);
    std::ranges::transform(other.lists, lists, lists.begin(), std::plus());
    rows += other.rows;
  }

  ChannelSensitivity Mean(int64_t channel, float samples) const {
    const auto finite = [](float value) {
      return std::isfinite(value) ? std::max(value, 0.0F) : 0;
    };
    const auto each = [&](SumList list) {
      return finite(lists[list * width + channel] / samples);
    };
    const float mean = lists[kValues * width + channel] / rows;
    return {each(kGains),
            finite(each(kSquares) * samples / rows - mean * mean),
            {each(kBelow), each(kAbove)},
            {each(kLowest), each(kHighest)}};
  }

  int64_t width = 0;
  std::vector<float> lists;
  float rows = 0;
};

}  // namespace

Array OutputGradient(const Array& output, double signal, std::mt19937& random) {
  return RandomSigns(output.shape,
                     signal > 0 ? static_cast<float>(1 / std::sqrt(signal)) : 0,
                     random);
}

absl::Status RunBackward(
    const Subgraph& graph, Backward& backward, const GradientSeed& seed,
    int64_t sample, Values& values,
    const std::function<absl::Status(TensorId, const Array& gradient)>& visit) {
  Values gradients(values.size());
  std::mt19937 random(sample);
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const TensorId id = graph.outputs[i];
    if (graph.tensors[id].is_float() && values[id].has_value())
      gradients[id] = seed(i, values[id], random);
  }
  const auto finish = [&](const std::vector<TensorId>& ids) -> absl::Status {
    for (const TensorId id : ids) {
      QCAST_RETURN_IF_ERROR(visit(id, gradients[id]));
      values[id] = gradients[id] = {};
    }
    return absl::OkStatus();
  };
  for (auto index = static_cast<int>(graph.operators.size()); index-- > 0;) {
    QCAST_RETURN_IF_ERROR(backward.Step(index, values, gradients));
    QCAST_RETURN_IF_ERROR(finish(graph.operators[index].outputs));
  }
  return finish(graph.inputs);
}

absl::StatusOr<Sensitivities> MeasureSensitivities(
    const Program& program, const std::vector<Sample>& samples,
    const GradientSeed& seed, const Thresholds& thresholds, int threads) {
  const int subgraph = samples[0].subgraph;
  const Simulation simulation(program, subgraph);
  const Subgraph& graph = simulation.graph();
  std::vector<Sums> totals(graph.tensors.size());
  SampleList list(samples);
  QCAST_RETURN_IF_ERROR(
      ForEachSample(list, {.threads = threads}, [&]() -> Worker {
        return [&, forward = std::make_shared<Simulator>(simulation),
                backward =
                    std::make_shared<Backward>(simulation.program(), subgraph)](
                   const Sample& sample) -> absl::StatusOr<Commit> {
          QCAST_ASSIGN_OR_RETURN(Values values, forward->Load(sample.inputs));
          QCAST_RETURN_IF_ERROR(forward->RunAll(values));
          std::vector<Sums> own(totals.size());
          QCAST_RETURN_IF_ERROR(RunBackward(
              graph, *backward, seed, sample.index, values,
              [&](TensorId id, const Array& gradient) {
                const Tensor& tensor = graph.tensors[id];
                if (tensor.is_float() && tensor.rank() > 0 &&
                    values[id].data.size() > 0 && !values[id].shape.empty() &&
                    values[id].shape.back() == tensor.shape.back())
                  own[id] =
                      Sums(values[id], gradient,
                           id < std::ssize(thresholds) ? thresholds[id]
                                                       : ChannelExtremes());
                return absl::OkStatus();
              }));
          return [&totals, own = std::move(own)] {
            for (size_t id = 0; id < own.size(); ++id)
              totals[id].Merge(own[id]);
          };
        };
      }));
  Sensitivities all(program.model().subgraphs[subgraph].tensors.size());
  for (size_t id = 0; id < all.size(); ++id) {
    for (int64_t c = 0; c < totals[id].width; ++c)
      all[id].push_back(totals[id].Mean(c, static_cast<float>(samples.size())));
  }
  return all;
}

}  // namespace qcast
