#include "calibrate/gpu/peaks.h"

#include <algorithm>

#include "calibrate/calibrator.h"
#include "kernels/gpu/module.h"

namespace qcast::gpu {

PeaksObserver::PeaksObserver(const Setup& setup, const Subgraph& declared)
    : backend_(setup.session.backend()),
      plan_(setup.plan),
      declared_(declared) {
  for (const TensorId id : SeenOnDevice(plan_)) {
    const Tensor& tensor = plan_.graph().tensors[id];
    if (!HasChannels(declared.tensors[id], Operand::Of(tensor))) continue;
    starts_[id] = channels_;
    channels_ += tensor.shape.back();
  }
  bounds_ = Memory::Zeros(backend_, setup.batch * channels_ * sizeof(Bounds));
  for (Memory& copy : fetched_)
    copy = Memory(backend_, Space::kPinned, bounds_.size());
}

void PeaksObserver::OnDevice(const Batch& batch, TensorId id) {
  if (!starts_.contains(id) || !StatusOf(backend_).ok()) return;
  const Tensor& tensor = plan_.graph().tensors[id];
  const auto size = static_cast<uint32_t>(tensor.num_elements());
  const auto width = static_cast<uint32_t>(tensor.shape.back());
  for (size_t lane = 0; lane < batch.samples.size(); ++lane) {
    backend_.Launch(
        ChannelsTask{PointerTo<float>(batch.address(id)) + lane * size, size,
                     width, PartsOf(size / width),
                     bounds_.as<Bounds>() + lane * channels_ + starts_.at(id)});
  }
}

void PeaksObserver::OnHost(const Batch& batch, int sample, int subgraph,
                           TensorId id, const Operand& operand) {
  if (subgraph != plan_.subgraph ||
      !HasChannels(declared_.tensors[id], operand))
    return;
  PeaksOf(batch.samples[sample])[id].Add(operand.floats(),
                                         operand.shape.back());
}

void PeaksObserver::OnQueued(const Batch& batch) {
  backend_.Download(fetched_[batch.slot].as<void>(), bounds_.as<void>(),
                    bounds_.size());
  backend_.Clear(bounds_.as<void>(), bounds_.size());
}

absl::Status PeaksObserver::Finish(const Batch& batch) {
  for (size_t lane = 0; lane < batch.samples.size(); ++lane) {
    SamplePeaks& peaks = PeaksOf(batch.samples[lane]);
    for (const auto& [id, start] : starts_) {
      peaks[id] = ExtremesOf(
          {fetched_[batch.slot].as<Bounds>() + lane * channels_ + start,
           static_cast<size_t>(plan_.graph().tensors[id].shape.back())});
    }
  }
  return absl::OkStatus();
}

SamplePeaks& PeaksObserver::PeaksOf(const Sample& sample) {
  return peaks_.try_emplace(sample.index, declared_.tensors.size())
      .first->second;
}

std::vector<TensorId> SeenOnDevice(const Plan& plan) {
  const Subgraph& graph = plan.graph();
  std::vector<TensorId> ids;
  for (const Plan::Run& run : plan.runs) {
    if (!run.on_gpu) continue;
    for (const auto& [id, seconds] : run.arrivals) {
      if (std::ranges::count(graph.inputs, id) > 0) ids.push_back(id);
    }
    for (const int index : run.operators) {
      std::ranges::copy(graph.operators[index].outputs,
                        std::back_inserter(ids));
    }
  }
  return ids;
}

uint32_t PartsOf(uint32_t count) {
  // Enough to make up for the atomics with which each thread ends.
  constexpr uint32_t kValuesPerThread = 32;
  return (count + kValuesPerThread - 1) / kValuesPerThread;
}

ChannelExtremes ExtremesOf(std::span<const Bounds> channels) {
  ChannelExtremes extremes;
  for (const auto& [highest, lowest] : channels) {
    extremes.lows.push_back(std::min(0.0F, -lowest.value()));
    extremes.highs.push_back(std::max(0.0F, highest.value()));
  }
  return extremes;
}

}  // namespace qcast::gpu
