// Running a plan on a stream of samples, a batch at a time.

#ifndef QCAST_CALIBRATE_GPU_BATCHES_H_
#define QCAST_CALIBRATE_GPU_BATCHES_H_

#include <functional>
#include <vector>

#include "data/samples.h"
#include "kernels/array.h"
#include "kernels/gpu/session.h"

namespace qcast::gpu {

struct Batch {
  // What differs between two batches that are under way goes by this.
  int slot = 0;
  std::vector<Sample> samples;
  // By sample, then by tensor: what the host holds and still needs.
  std::vector<std::vector<Array>> values;
  // Where a tensor lies on the device, with one sample after another.
  std::function<Address(TensorId)> address;
};

// Sees each input and each result once, on the device that has it. The
// operator's inputs are then still there too. Tasks that it launches run in
// their turn, and are done by the batch's Finish.
class BatchObserver {
 public:
  virtual ~BatchObserver() = default;

  virtual void OnDevice(const Batch&, TensorId) {}
  virtual void OnHost(const Batch&, int /*sample*/, int /*subgraph*/, TensorId,
                      const Operand&) {}
  // All of the batch's work is queued.
  virtual void OnQueued(const Batch&) {}
  // It is done. Batches finish in order.
  virtual absl::Status Finish(const Batch&) { return absl::OkStatus(); }
};

// A plan on a session's device, with at most `batch` samples at once.
struct Setup {
  Session& session;
  const Plan& plan;
  int batch;
  // A batch leaves once it has so many, even if there is room for more.
  int fill = batch;
};

// For the signature and the shapes of this sample.
PlanOptions PlanOptionsFor(const Sample& sample);

bool Fits(const Plan& plan, const Sample& sample);

// Threads load samples while the device computes. Those that the plan does not
// fit go to a worker, as in ForEachSample.
absl::Status RunBatches(const Setup& setup, BatchObserver& observer,
                        SampleStream& samples, const ParallelOptions& parallel,
                        const std::function<Worker()>& make_worker = {});

// For a sample on which the device met a fault: the error that the CPU gives
// for it, or else one that blames the device.
absl::Status ExplainFault(const Sample& sample, const absl::Status& on_cpu);

}  // namespace qcast::gpu

#endif  // QCAST_CALIBRATE_GPU_BATCHES_H_
