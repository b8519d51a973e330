#ifndef QCAST_KERNELS_GPU_SESSION_H_
#define QCAST_KERNELS_GPU_SESSION_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/gpu/memory.h"
#include "kernels/gpu/plan.h"

namespace qcast::gpu {

// Work that the CPU could do too. Each function starts afresh when it is
// called, and runs at most `batch` samples at once.
struct Job {
  using Function = std::function<absl::Status(const Plan&, int batch)>;

  // A check takes batches of two, which shows a mix-up within one. It has
  // enough samples to use each slot, and the first again with a short batch.
  static constexpr int kCheckedBatch = 2;
  static constexpr int kCheckedSamples = kCheckedBatch * Backend::kSlots + 1;

  PlanOptions plan;
  int64_t samples = 0;
  // Does a little of the work on both devices. Internal if they disagree.
  Function check;
  Function run;
};

// One command's use of the GPU: when to take it, what to do when it fails, and
// the weights that are there already. One thread at a time.
class Session {
 public:
  enum class Use {
    kIfFaster,  // A failure is a warning, and leaves the rest to the CPU.
    kAlways,    // A failure is an error.
  };

  // Without a back end, it loads the module when that is first needed.
  explicit Session(Use use, std::unique_ptr<Backend> backend = nullptr)
      : use_(use), backend_(std::move(backend)) {}

  // Whether to offer it jobs. With kAlways, a missing GPU is an error.
  absl::StatusOr<bool> IsAvailable();

  // Unless the job's `run` has succeeded, the job is left to the CPU. Faults of
  // the model or the data are errors, as they would be there.
  absl::Status Offer(const Program& program, Job job);

  // Says why the CPU runs a job, if the user asked for the GPU.
  void Decline(const std::string& reason);

  // The device's name, once it has done a job.
  const std::string& worked_on() const { return worked_on_; }
  void MoveWarningsTo(std::vector<std::string>& warnings) {
    warnings.insert(warnings.end(), warnings_.begin(), warnings_.end());
    warnings_.clear();
  }

  // For jobs.
  Backend& backend() { return *backend_; }
  Address Constant(const Buffer& data);
  Address Table(std::string bytes);

 private:
  bool is_required() const { return use_ == Use::kAlways; }
  absl::Status Open();
  absl::Status RunHalving(const Plan& plan, const Job& job);
  absl::Status GiveUp(const absl::Status& cause);

  Use use_;
  std::unique_ptr<Backend> backend_;
  bool has_given_up_ = false;
  std::string worked_on_;
  std::vector<std::string> warnings_;
  // Holding a buffer keeps another from taking its address.
  std::map<std::pair<const char*, size_t>, std::pair<Buffer, Memory>>
      constants_;
  std::map<std::string, Buffer> tables_;
};

}  // namespace qcast::gpu

#endif  // QCAST_KERNELS_GPU_SESSION_H_
