#include "calibrate/calibrator.h"

#include <algorithm>
#include <list>

#include "calibrate/sample_runner.h"
#include "quant/dense.h"

namespace qcast {
namespace {

constexpr int64_t kReservoirBytes = 64 << 20;
constexpr int64_t kLeastReservoirSamples = 8;

// Wild samples are this many times as large as all others, which would lose as
// large a share of their steps, and are rare: one, or one in a hundred.
constexpr float kWildFactor = 10;
constexpr int64_t kLeastSamplesToJudge = 20;

// The statistics of the samples that one thread has run.
class Collector {
 public:
  Collector(const Program& program, const CalibratorOptions& options)
      : model_(program.model()),
        runner_(program, options.state),
        options_(options) {
    for (const Subgraph& graph : model_.subgraphs) {
      statistics_.emplace_back(graph.tensors.size());
    }
  }

  absl::Status Run(Sample& sample) {
    const Tensor* first_nan = nullptr;
    const Observer observer = [&](int subgraph, TensorId id,
                                  const Operand& operand) {
      const bool counts =
          options_.only.empty() ||
          (subgraph == sample.subgraph && options_.only.contains(id));
      if (!counts || operand.type != ElementType::FLOAT32) return;
      const bool is_clean = statistics_[subgraph][id].Observe(
          operand.floats(), sample.index, options_.with_histograms);
      if (options_.with_channels &&
          HasChannels(model_.subgraphs[subgraph].tensors[id], operand)) {
        statistics_[subgraph][id].channels.Add(operand.floats(),
                                               operand.shape.back());
      }
      if (!is_clean && first_nan == nullptr) {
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

  void AddTo(Calibration& calibration) const {
    for (int subgraph = 0; subgraph < std::ssize(statistics_); ++subgraph) {
      const std::vector<TensorKey> keys = TensorKeys(model_, subgraph);
      for (size_t id = 0; id < keys.size(); ++id) {
        const TensorStatistics& seen = statistics_[subgraph][id];
        if (seen != TensorStatistics()) {
          calibration.tensors[keys[id]].Merge(seen);
        }
      }
    }
  }

 private:
  const Model& model_;
  SampleRunner runner_;
  const CalibratorOptions& options_;
  std::vector<std::vector<TensorStatistics>> statistics_;
};

}  // namespace

bool HasChannels(const Tensor& declared, const Operand& value) {
  // Wider axes hold samples or a vocabulary, and would bloat the ranges file.
  constexpr int kMostChannels = 1 << 14;
  return value.type == ElementType::FLOAT32 && value.rank() > 0 &&
         declared.rank() > 0 && value.shape.back() == declared.shape.back() &&
         value.shape.back() <= kMostChannels;
}

size_t ReservoirCapacity(const Model& model, size_t limit) {
  int64_t largest = 1;
  for (const EntryPoint& point : EntryPoints(model)) {
    const Subgraph& graph = model.subgraphs[point.subgraph];
    int64_t bytes = 0;
    for (const TensorId id : graph.inputs) {
      bytes += graph.tensors[id].num_bytes();
    }
    largest = std::max(largest, bytes);
  }
  return std::min<size_t>(
      limit, std::max(kReservoirBytes / largest, kLeastReservoirSamples));
}

absl::StatusOr<Calibration> Observe(const Program& program,
                                    SampleStream& samples,
                                    const CalibratorOptions& options) {
  Calibration calibration = {
      .samples = samples.size(),
      .reservoir = Reservoir(
          ReservoirCapacity(program.model(), options.max_reservoir_samples))};
  std::list<Collector> collectors;
  QCAST_RETURN_IF_ERROR(ForEachSample(
      samples, Respecting(options.state, options.parallel), [&]() -> Worker {
        Collector& collector = collectors.emplace_back(program, options);
        return [&collector,
                &calibration](Sample sample) -> absl::StatusOr<Commit> {
          QCAST_RETURN_IF_ERROR(collector.Run(sample));
          return [&calibration, sample = std::move(sample)] {
            calibration.reservoir.Add(sample);
          };
        };
      }));
  for (const Collector& collector : collectors) collector.AddTo(calibration);
  return calibration;
}

std::vector<WildSample> FindWildSamples(const Model& model,
                                        const Calibration& calibration) {
  std::vector<WildSample> wild;
  if (calibration.samples < kLeastSamplesToJudge) return wild;
  const size_t most = std::max<int64_t>(calibration.samples / 100, 1);
  for (const EntryPoint& point : EntryPoints(model)) {
    const std::vector<TensorKey> keys = TensorKeys(model, point.subgraph);
    for (size_t i = 0; i < point.inputs.size(); ++i) {
      const auto seen = calibration.tensors.find(
          keys[model.subgraphs[point.subgraph].inputs[i]]);
      if (seen == calibration.tensors.end()) continue;
      Peaks magnitudes = seen->second.highest;
      magnitudes.Merge(seen->second.lowest);
      const std::vector<Peaks::Peak>& peaks = magnitudes.peaks();
      size_t count = peaks.empty() ? 0 : std::min(most, peaks.size() - 1);
      while (count > 0 &&
             !(peaks[count].value > 0 &&
               peaks[count - 1].value > kWildFactor * peaks[count].value)) {
        --count;
      }
      for (size_t j = 0; j < count; ++j) {
        wild.push_back({peaks[j].sample, point.inputs[i], peaks[j].value,
                        peaks[count].value});
      }
    }
  }
  return wild;
}

}  // namespace qcast
