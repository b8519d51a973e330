#include "calibrate/calibrator.h"

#include <algorithm>
#include <list>

#include "ir/geometry.h"
#include "ir/op_description.h"
#include "quant/dense.h"

namespace qcast {
namespace {

constexpr int64_t kReservoirBytes = 64 << 20;
constexpr int64_t kLeastReservoirSamples = 8;

// Wild samples are this many times as large as all others, which would lose as
// large a share of their steps, and are rare: one, or one in a hundred. Of
// those that reach the very same value, such as -999, it may be one in ten.
constexpr float kWildFactor = 10;
constexpr int64_t kLeastSamplesToJudge = 20;

}  // namespace

bool HasChannels(const Tensor& declared, const Operand& value) {
  // Wider axes hold samples or a vocabulary, and would bloat the ranges file.
  constexpr int kMostChannels = 1 << 14;
  return value.type == ElementType::FLOAT32 && value.rank() > 0 &&
         declared.rank() > 0 && value.shape.back() == declared.shape.back() &&
         value.shape.back() <= kMostChannels;
}

size_t ReservoirCapacity(const Model& model, size_t limit,
                         bool has_empty_caches) {
  int64_t largest = 1;
  for (const EntryPoint& point : EntryPoints(model)) {
    const Subgraph& graph = model.subgraphs[point.subgraph];
    int64_t bytes = 0;
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      if (!has_empty_caches || !IsCache(point.inputs[i]))
        bytes += graph.tensors[graph.inputs[i]].num_bytes();
    }
    largest = std::max(largest, bytes);
  }
  return std::min<size_t>(
      limit, std::max(kReservoirBytes / largest, kLeastReservoirSamples));
}

Collector::Collector(const Program& program, const CalibratorOptions& options)
    : model_(program.model()),
      runner_(program, options.state, /*finds_extremes=*/options.with_channels),
      options_(options) {
  for (const Subgraph& graph : model_.subgraphs) {
    statistics_.emplace_back(graph.tensors.size());
    std::vector<Range>& limits =
        limits_.emplace_back(graph.tensors.size(), Range::All());
    for (const Operator& op : graph.operators) {
      const OpDescription* description = FindDescription(op.code);
      if (description != nullptr && description->is_layer() &&
          !op.outputs.empty())
        limits[op.outputs[0]] =
            FusedClamp(op.attributes).value_or(Range::All());
    }
    // A NaN that gets this far has to be seen.
    for (const TensorId id : graph.outputs) limits[id] = Range::All();
  }
}

bool Collector::Observe(const Sample& sample, int subgraph, TensorId id,
                        const Operand& operand) {
  const bool counts = options_.only.empty() || (subgraph == sample.subgraph &&
                                                options_.only.contains(id));
  if (!counts || operand.type != ElementType::FLOAT32) return true;
  TensorStatistics& seen = statistics_[subgraph][id];
  const bool counts_all =
      options_.with_histograms && options_.counts_every_value;
  if (counts_all) seen.histogram.Add(operand.floats());
  const bool has_channels =
      options_.with_channels &&
      HasChannels(model_.subgraphs[subgraph].tensors[id], operand);
  return seen.Observe(
      operand.floats(), sample.index, options_.with_histograms && !counts_all,
      {.width = has_channels ? static_cast<size_t>(operand.shape.back()) : 0,
       .limits = limits_[subgraph][id],
       .extremes = operand.extremes});
}

absl::Status Collector::Run(Sample& sample) {
  const Tensor* first_nan = nullptr;
  const Observer observer = [&](int subgraph, TensorId id,
                                const Operand& operand) {
    if (!Observe(sample, subgraph, id, operand) && first_nan == nullptr) {
      first_nan = &model_.subgraphs[subgraph].tensors[id];
    }
  };
  QCAST_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                         runner_.Run(sample, observer));
  // A NaN that the model itself masks out does no harm.
  for (const Tensor& output : outputs) {
    QCAST_REQUIRE(
        first_nan == nullptr || !output.is_float() ||
            !FindExtremes(output.values<float>()).has_nan,
        "the float model computes NaN, first in '", first_nan->name,
        "'. Check the sample, --mean and --std, and the model's weights.");
  }
  return absl::OkStatus();
}

Worker Collector::AsWorker(Reservoir& reservoir) {
  return [this, &reservoir](Sample sample) -> absl::StatusOr<Commit> {
    QCAST_RETURN_IF_ERROR(Run(sample));
    return [&reservoir, sample = std::move(sample)] { reservoir.Add(sample); };
  };
}

void Collector::AddTo(Calibration& calibration) const {
  for (int subgraph = 0; subgraph < std::ssize(statistics_); ++subgraph) {
    const std::vector<TensorKey> keys = TensorKeys(model_, subgraph);
    for (size_t id = 0; id < keys.size(); ++id) {
      const TensorStatistics& seen = statistics_[subgraph][id];
      if (seen != TensorStatistics()) calibration.tensors[keys[id]].Merge(seen);
    }
  }
}

Calibration StartCalibration(const Program& program,
                             const SampleStream& samples,
                             const CalibratorOptions& options) {
  return {.samples = samples.size(),
          .reservoir = Reservoir(ReservoirCapacity(
              program.model(), options.max_reservoir_samples))};
}

absl::StatusOr<Calibration> Observe(const Program& program,
                                    SampleStream& samples,
                                    const CalibratorOptions& options) {
  Calibration calibration = StartCalibration(program, samples, options);
  std::list<Collector> collectors;
  QCAST_RETURN_IF_ERROR(
      ForEachSample(samples, Respecting(options.state, options.parallel), [&] {
        return collectors.emplace_back(program, options)
            .AsWorker(calibration.reservoir);
      }));
  for (const Collector& collector : collectors) collector.AddTo(calibration);
  return calibration;
}

absl::Status CheckSamplesDiffer(const Calibration& calibration) {
  const std::vector<Sample> samples = calibration.reservoir.samples();
  const auto is_like_first = [&](const Sample& sample) {
    return sample.subgraph == samples[0].subgraph &&
           sample.tokens == samples[0].tokens &&
           std::ranges::equal(sample.inputs, samples[0].inputs, {},
                              &Tensor::data, &Tensor::data);
  };
  // The reservoir is only a choice of them, and may have missed a rare one.
  const auto varies = [](const auto& entry) {
    const std::vector<Peaks::Peak>& peaks = entry.second.highest.peaks();
    return !peaks.empty() && peaks.front().value != peaks.back().value;
  };
  QCAST_REQUIRE(samples.size() < 2 ||
                    !std::ranges::all_of(samples, is_like_first) ||
                    std::ranges::any_of(calibration.tensors, varies),
                "the input never varies: all samples are the same, so they "
                "show nothing of what the model will get. Give real ones.");
  return absl::OkStatus();
}

std::vector<WildSample> FindWildSamples(const Model& model,
                                        const Calibration& calibration) {
  std::vector<WildSample> wild;
  if (calibration.samples < kLeastSamplesToJudge) return wild;
  for (const EntryPoint& point : EntryPoints(model)) {
    const std::vector<TensorKey> keys = TensorKeys(model, point.subgraph);
    for (size_t i = 0; i < point.inputs.size(); ++i) {
      const auto seen = calibration.tensors.find(
          keys[model.subgraphs[point.subgraph].inputs[i]]);
      if (seen == calibration.tensors.end()) continue;
      Peaks magnitudes = seen->second.highest;
      magnitudes.Merge(seen->second.lowest);
      const std::vector<Peaks::Peak>& peaks = magnitudes.peaks();
      const auto are_wild = [&](size_t count) {
        const float least = peaks[count - 1].value;
        const int64_t one_in = least == peaks[0].value ? 10 : 100;
        return std::cmp_less_equal(
                   count, std::max<int64_t>(calibration.samples / one_in, 1)) &&
               peaks[count].value > 0 &&
               least > kWildFactor * peaks[count].value;
      };
      size_t count = peaks.empty() ? 0 : peaks.size() - 1;
      while (count > 0 && !are_wild(count)) --count;
      for (size_t j = 0; j < count; ++j) {
        wild.push_back({peaks[j].sample, point.inputs[i], peaks[j].value,
                        peaks[count].value});
      }
    }
  }
  return wild;
}

}  // namespace qcast
