// What the jobs that read the user's data share.

#ifndef QCAST_CALIBRATE_GPU_STREAMS_H_
#define QCAST_CALIBRATE_GPU_STREAMS_H_

#include <functional>
#include <memory>
#include <vector>

#include "data/dataset.h"
#include "data/samples.h"
#include "kernels/program.h"

namespace qcast::gpu {

// A stream can be read only once, and a job may have to start again.
using StreamOpener =
    std::function<absl::StatusOr<std::unique_ptr<SampleStream>>()>;

// Of a Dataset, perhaps of its first signature only. It refers to its
// arguments.
StreamOpener OpenerOf(const Model& model, const DataOptions& options,
                      bool keeps_first_entry = false);

class Session;
struct Setup;

// A Job that reads a stream.
struct StreamJob {
  StateOptions state;
  bool returns_outputs = false;
  // Gets the first few samples.
  std::function<absl::Status(const Setup&, const std::vector<Sample>&)> check;
  std::function<absl::Status(const Setup&, SampleStream&)> run;
};

// Plans the job for its first sample, and offers it as Session::Offer does.
absl::Status OfferStream(Session& session, const Program& program,
                         const StreamOpener& open, const StreamJob& job);

// Whether the devices agree on one of a tensor's values, given the largest.
bool Agree(float on_gpu, float on_cpu, float magnitude);

}  // namespace qcast::gpu

#endif  // QCAST_CALIBRATE_GPU_STREAMS_H_
