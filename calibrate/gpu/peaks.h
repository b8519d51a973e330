#ifndef QCAST_CALIBRATE_GPU_PEAKS_H_
#define QCAST_CALIBRATE_GPU_PEAKS_H_

#include <array>
#include <map>
#include <span>
#include <vector>

#include "calibrate/gpu/batches.h"
#include "calibrate/statistics.h"

namespace qcast::gpu {

// Finds the extremes of each channel on each sample.
class PeaksObserver final : public BatchObserver {
 public:
  // `declared` is the graph that the plan was made from.
  PeaksObserver(const Setup& setup, const Subgraph& declared);

  void OnDevice(const Batch& batch, TensorId id) override;
  void OnHost(const Batch& batch, int sample, int subgraph, TensorId id,
              const Operand& operand) override;
  void OnQueued(const Batch& batch) override;
  absl::Status Finish(const Batch& batch) override;

  // Once its batch has finished.
  const SamplePeaks& of(const Sample& sample) const {
    return peaks_.at(sample.index);
  }

 private:
  SamplePeaks& PeaksOf(const Sample& sample);

  Backend& backend_;
  const Plan& plan_;
  const Subgraph& declared_;
  std::map<TensorId, size_t> starts_;  // Among a sample's channels.
  size_t channels_ = 0;
  Memory bounds_;  // By sample of the batch, then by channel.
  std::array<Memory, Backend::kSlots> fetched_;
  std::map<int64_t, SamplePeaks> peaks_;  // By the sample's index.
};

// The tensors that a BatchObserver is shown on the device.
std::vector<TensorId> SeenOnDevice(const Plan& plan);

// How many threads are to share so many values.
uint32_t PartsOf(uint32_t count);

ChannelExtremes ExtremesOf(std::span<const Bounds> channels);

}  // namespace qcast::gpu

#endif  // QCAST_CALIBRATE_GPU_PEAKS_H_
