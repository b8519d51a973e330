#include "calibrate/gpu/streams.h"

#include <algorithm>
#include <cmath>

#include "calibrate/gpu/batches.h"

namespace qcast::gpu {

StreamOpener OpenerOf(const Model& model, const DataOptions& options,
                      bool keeps_first_entry) {
  return
      [&,
       keeps_first_entry]() -> absl::StatusOr<std::unique_ptr<SampleStream>> {
        QCAST_ASSIGN_OR_RETURN(Dataset data, Dataset::Open(model, options));
        if (keeps_first_entry) data.KeepFirstEntry();
        return std::make_unique<Dataset>(std::move(data));
      };
}

absl::Status OfferStream(Session& session, const Program& program,
                         const StreamOpener& open, const StreamJob& job) {
  QCAST_ASSIGN_OR_RETURN(const bool is_available, session.IsAvailable());
  if (!is_available) return absl::OkStatus();
  if (job.state.any()) {
    session.Decline("each sample depends on the one before");
    return absl::OkStatus();
  }
  QCAST_ASSIGN_OR_RETURN(std::unique_ptr<SampleStream> stream, open());
  const int64_t total = stream->size();
  if (total == 0) return absl::OkStatus();
  std::vector<Sample> first;
  for (int64_t i = 0; i < std::min<int64_t>(total, Job::kCheckedSamples); ++i) {
    QCAST_ASSIGN_OR_RETURN(const SampleStream::Finish finish, stream->Take(i));
    QCAST_ASSIGN_OR_RETURN(first.emplace_back(), finish());
  }
  stream.reset();
  Job offer = {PlanOptionsFor(first[0]), total};
  offer.plan.returns_outputs = job.returns_outputs;
  offer.check = [&](const Plan& plan, int batch) {
    return job.check({session, plan, batch, Job::kCheckedBatch}, first);
  };
  offer.run = [&](const Plan& plan, int batch) -> absl::Status {
    QCAST_ASSIGN_OR_RETURN(const auto samples, open());
    return job.run({session, plan, batch}, *samples);
  };
  return session.Offer(program, offer);
}

bool Agree(float on_gpu, float on_cpu, float magnitude) {
  // A sum that should cancel leaves only noise, which no two devices share.
  constexpr float kNoise = 1e-5F;
  return on_gpu == on_cpu || (std::isnan(on_gpu) && std::isnan(on_cpu)) ||
         std::abs(on_gpu - on_cpu) <= 1e-3F * magnitude + kNoise;
}

}  // namespace qcast::gpu
