// What the jobs that read the user's data share.

#ifndef QCAST_CALIBRATE_GPU_STREAMS_H_
#define QCAST_CALIBRATE_GPU_STREAMS_H_

#include <functional>
#include <memory>
#include <vector>

#include "data/dataset.h"
#include "data/samples.h"

namespace qcast::gpu {

// A stream can be read only once, and a job may have to start again.
using StreamOpener =
    std::function<absl::StatusOr<std::unique_ptr<SampleStream>>()>;

// Of a Dataset, perhaps of its first signature only. It refers to its
// arguments.
StreamOpener OpenerOf(const Model& model, const DataOptions& options,
                      bool keeps_first_entry = false);

// The samples that a job is planned for and checked on.
struct Preview {
  // Two, so that the check can tell the samples of a batch apart. None if the
  // job is not for the GPU.
  std::vector<Sample> samples;
  int64_t total = 0;
};

class Session;
absl::StatusOr<Preview> PreviewStream(Session& session,
                                      const StreamOpener& open,
                                      const StateOptions& state);

// Whether the devices agree on one of a tensor's values, given the largest.
bool Agree(float on_gpu, float on_cpu, float magnitude);

}  // namespace qcast::gpu

#endif  // QCAST_CALIBRATE_GPU_STREAMS_H_
