#include "calibrate/gpu/observe.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <list>
#include <map>
#include <set>

#include "calibrate/gpu/batches.h"
#include "calibrate/gpu/peaks.h"
#include "kernels/gpu/module.h"

namespace qcast::gpu {
namespace {

static_assert(HistogramTask::kDroppedBits == Histogram::kDroppedBits &&
              HistogramTask::kFirstPattern == Histogram::kFirstPattern &&
              HistogramTask::kLastBin == Histogram::kLastBin);

// Extremes come back with each batch, since they are kept by sample. Histograms
// and channels add up on the device until the end.
class StatisticsObserver final : public BatchObserver {
 public:
  StatisticsObserver(const Setup& setup, const Program& program,
                     const CalibratorOptions& options, Reservoir& reservoir)
      : backend_(setup.session.backend()),
        program_(program),
        plan_(setup.plan),
        capacity_(setup.batch),
        options_(options),
        reservoir_(reservoir),
        collector_(program, options) {
    for (const TensorId id : SeenOnDevice(plan_)) AddEntry(id);
    const size_t count = entries_.size();
    extremes_ = Memory::Zeros(backend_, count * capacity_ * sizeof(Total));
    for (Memory& copy : fetched_) {
      copy = Memory(backend_, Space::kPinned, extremes_.size());
    }
    channels_ = Memory::Zeros(backend_, all_channels_ * sizeof(Bounds));
    histograms_ = Memory::Zeros(
        backend_, (options.with_histograms ? count : 0) * sizeof(Counts));
  }

  void OnDevice(const Batch& batch, TensorId id) override {
    if (!entries_.contains(id) || !StatusOf(backend_).ok()) return;
    const Entry& entry = entries_.at(id);
    const auto* values = PointerTo<float>(batch.address(id));
    const auto samples = static_cast<uint32_t>(batch.samples.size());
    const auto size =
        static_cast<uint32_t>(plan_.graph().tensors[id].num_elements());
    backend_.Launch(
        ExtremesTask{values, samples, size, PartsOf(size), Range::kSentinel,
                     extremes_.as<Total>() + entry.row * capacity_});
    if (entry.channels > 0) {
      backend_.Launch(ChannelsTask{values, samples * size, entry.channels,
                                   PartsOf(samples * size / entry.channels),
                                   channels_.as<Bounds>() + entry.first});
    }
    if (options_.with_histograms) {
      backend_.Launch(HistogramTask{values, samples * size,
                                    histograms_.as<HistogramTask::Total>() +
                                        entry.row * HistogramTask::kBins});
    }
  }

  void OnHost(const Batch& batch, int sample, int subgraph, TensorId id,
              const Operand& operand) override {
    if (!collector_.Observe(batch.samples[sample], subgraph, id, operand) &&
        subgraph == plan_.subgraph && IsOutput(id)) {
      suspects_.insert(batch.samples[sample].index);
    }
  }

  void OnQueued(const Batch& batch) override {
    backend_.Download(fetched_[batch.slot].as<void>(), extremes_.as<void>(),
                      extremes_.size());
    backend_.Clear(extremes_.as<void>(), extremes_.size());
  }

  absl::Status Finish(const Batch& batch) override {
    for (const auto& [id, entry] : entries_) {
      TensorStatistics& statistics = collector_.statistics(plan_.subgraph, id);
      const Total* total =
          fetched_[batch.slot].as<Total>() + entry.row * capacity_;
      for (const Sample& sample : batch.samples) {
        const auto& [bounds, has_nan, has_sentinel] = *total++;
        const std::array ends = {-bounds.lowest.value(),
                                 bounds.highest.value()};
        if (ends[0] <= ends[1]) {
          statistics.Observe(ends, sample.index, /*with_histogram=*/false);
        }
        if (has_sentinel != 0) statistics.has_sentinel = true;
        if (has_nan != 0 && IsOutput(id)) suspects_.insert(sample.index);
      }
    }
    for (Sample sample : batch.samples) {
      if (suspects_.contains(sample.index)) {
        return ExplainFault(sample, Collector(program_, options_).Run(sample));
      }
      reservoir_.Add(std::move(sample));
    }
    return absl::OkStatus();
  }

  absl::Status AddTo(Calibration& calibration) {
    const Memory channels = Fetch(backend_, channels_);
    const Memory histograms = Fetch(backend_, histograms_);
    QCAST_RETURN_IF_ERROR(StatusOf(backend_));
    for (const auto& [id, entry] : entries_) {
      TensorStatistics& statistics = collector_.statistics(plan_.subgraph, id);
      statistics.channels =
          ExtremesOf({channels.as<Bounds>() + entry.first, entry.channels});
      if (!options_.with_histograms) continue;
      int bin = -Histogram::kLastBin;
      for (const auto count : histograms.as<Counts>()[entry.row]) {
        statistics.histogram.AddCount(bin++, count);
      }
    }
    collector_.AddTo(calibration);
    return absl::OkStatus();
  }

 private:
  using Total = ExtremesTask::Total;
  using Counts = std::array<HistogramTask::Total, HistogramTask::kBins>;

  // Where a tensor's totals are.
  struct Entry {
    size_t row;
    size_t first;  // Of its channels.
    uint32_t channels;
  };

  bool IsOutput(TensorId id) const {
    return std::ranges::count(plan_.graph().outputs, id) > 0;
  }

  void AddEntry(TensorId id) {
    const Tensor& tensor = plan_.graph().tensors[id];
    const Tensor& declared =
        program_.model().subgraphs[plan_.subgraph].tensors[id];
    if (!tensor.is_float() ||
        (!options_.only.empty() && !options_.only.contains(id))) {
      return;
    }
    const uint32_t channels =
        options_.with_channels && HasChannels(declared, Operand::Of(tensor))
            ? tensor.shape.back()
            : 0;
    entries_.emplace(id, Entry{entries_.size(), all_channels_, channels});
    all_channels_ += channels;
  }

  Backend& backend_;
  const Program& program_;
  const Plan& plan_;
  int capacity_;
  const CalibratorOptions& options_;
  Reservoir& reservoir_;
  Collector collector_;
  std::map<TensorId, Entry> entries_;
  size_t all_channels_ = 0;
  std::set<int64_t> suspects_;  // Samples with a NaN in an output.
  Memory extremes_;             // By row, then by sample of the batch.
  std::array<Memory, Backend::kSlots> fetched_;
  Memory channels_;
  Memory histograms_;
};

absl::StatusOr<Calibration> ObserveInBatches(const Setup& setup,
                                             const Program& program,
                                             SampleStream& samples,
                                             const CalibratorOptions& options) {
  Calibration calibration = StartCalibration(program, samples, options);
  StatisticsObserver observer(setup, program, options, calibration.reservoir);
  std::list<Collector> others;
  QCAST_RETURN_IF_ERROR(
      RunBatches(setup, observer, samples, options.parallel, [&] {
        return others.emplace_back(program, options)
            .AsWorker(calibration.reservoir);
      }));
  QCAST_RETURN_IF_ERROR(observer.AddTo(calibration));
  for (const Collector& other : others) other.AddTo(calibration);
  return calibration;
}

// A value may lie across the edge of a bin on the other device, so only the sum
// of the counts has to match.
uint64_t CountOf(const Histogram& histogram) {
  uint64_t count = 0;
  for (int bin = -Histogram::kLastBin; bin <= Histogram::kLastBin; ++bin) {
    count += histogram.count(bin);
  }
  return count;
}

bool Matches(const TensorStatistics& on_gpu, const TensorStatistics& on_cpu,
             const std::vector<Sample>& samples) {
  const auto agree = [magnitude = on_cpu.range().magnitude()](
                         float a, float b) { return Agree(a, b, magnitude); };
  const auto agree_on = [&](const Sample& sample) {
    std::set<int64_t> others;
    for (const Sample& other : samples) others.insert(other.index);
    others.erase(sample.index);
    const Range a = on_gpu.range(others);
    const Range b = on_cpu.range(others);
    return agree(a.min, b.min) && agree(a.max, b.max);
  };
  static_assert(Job::kCheckedSamples <= Peaks::kCapacity);
  return std::ranges::all_of(samples, agree_on) &&
         std::ranges::equal(on_gpu.channels.lows, on_cpu.channels.lows,
                            agree) &&
         std::ranges::equal(on_gpu.channels.highs, on_cpu.channels.highs,
                            agree) &&
         CountOf(on_gpu.histogram) == CountOf(on_cpu.histogram);
}

absl::Status Check(const Setup& setup, const Program& program,
                   const std::vector<Sample>& samples,
                   CalibratorOptions options) {
  options.parallel.progress = nullptr;
  options.counts_every_value = true;
  SampleList list(samples);
  QCAST_ASSIGN_OR_RETURN(Calibration on_cpu, Observe(program, list, options));
  QCAST_ASSIGN_OR_RETURN(Calibration on_gpu,
                         ObserveInBatches(setup, program, list, options));
  for (const TensorKey& key :
       TensorKeys(program.model(), setup.plan.subgraph)) {
    if (!Matches(on_gpu.tensors[key], on_cpu.tensors[key], samples)) {
      return absl::InternalError(absl::StrCat(
          "it disagrees with the CPU on the values of '", key.name, "'"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Calibration>> TryToObserve(
    Session& session, const Program& program, const StreamOpener& open,
    const CalibratorOptions& options) {
  std::optional<Calibration> result;
  StreamJob job = {.state = options.state};
  job.check = [&](const Setup& setup, const std::vector<Sample>& samples) {
    return Check(setup, program, samples, options);
  };
  job.run = [&](const Setup& setup, SampleStream& samples) -> absl::Status {
    QCAST_ASSIGN_OR_RETURN(result,
                           ObserveInBatches(setup, program, samples, options));
    return absl::OkStatus();
  };
  QCAST_RETURN_IF_ERROR(OfferStream(session, program, open, job));
  return result;
}

}  // namespace qcast::gpu
