#include "kernels/gpu/session.h"

#include <algorithm>
#include <thread>

#include "kernels/gpu/layout.h"
#include "kernels/gpu/module.h"

namespace qcast::gpu {
namespace {

// It counts the machine's cores and not --threads, which must not change the
// result.
bool IsFaster(const Plan& plan, int64_t samples, bool is_open) {
  constexpr double kStartSeconds = 2;
  const double cores = std::max(std::thread::hardware_concurrency(), 1U);
  const double gain = plan.cpu_only_seconds() / cores - plan.seconds();
  return gain * static_cast<double>(samples) >
         (is_open ? 0 : kStartSeconds) +
             Job::kCheckedSamples * plan.cpu_only_seconds();
}

}  // namespace

absl::Status Session::Open() {
  if (backend_ != nullptr) return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(backend_, LoadModule());
  return absl::OkStatus();
}

absl::Status Session::GiveUp(const absl::Status& cause) {
  if (is_required()) {
    return absl::InternalError(absl::StrCat(
        "cannot use the GPU: ", cause.message(), ". Use --device cpu."));
  }
  if (!absl::IsNotFound(cause)) {
    warnings_.push_back(absl::StrCat("cannot use the GPU: ", cause.message(),
                                     ". The CPU did the work instead."));
  }
  has_given_up_ = true;
  return absl::OkStatus();
}

void Session::Decline(const std::string& reason) {
  const std::string warning = absl::StrCat(
      "the CPU did work that was meant for the GPU: ", reason, ".");
  if (is_required() && std::ranges::count(warnings_, warning) == 0) {
    warnings_.push_back(warning);
  }
}

absl::StatusOr<bool> Session::IsAvailable() {
  if (has_given_up_) return false;
  if (backend_ != nullptr) return true;
  const absl::Status status = is_required() ? Open() : FindModule();
  if (!status.ok()) QCAST_RETURN_IF_ERROR(GiveUp(status));
  return status.ok();
}

absl::Status Session::RunHalving(const Plan& plan, const Job& job) {
  int batch = static_cast<int>(
      std::clamp<int64_t>(job.samples, 1, Layout(plan).batch()));
  for (const Job::Function* part : {&job.check, &job.run}) {
    absl::Status status = (*part)(plan, batch);
    while (absl::IsResourceExhausted(status) && batch > 1) {
      backend_->ForgetFault();
      batch /= 2;
      status = (*part)(plan, batch);
    }
    QCAST_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status Session::Offer(const Program& program, Job job) {
  QCAST_ASSIGN_OR_RETURN(const bool is_available, IsAvailable());
  if (!is_available) return absl::OkStatus();
  if (backend_ != nullptr) job.plan.speeds = backend_->speeds;
  const absl::StatusOr<Plan> plan = MakePlan(program, job.plan);
  if (!plan.ok() || !plan->uses_gpu()) {
    Decline(plan.ok() ? "no operator gains from it"
                      : std::string(plan.status().message()));
    return absl::OkStatus();
  }
  if (!is_required() && !IsFaster(*plan, job.samples, backend_ != nullptr)) {
    return absl::OkStatus();
  }
  if (const absl::Status opened = Open(); !opened.ok()) return GiveUp(opened);
  const absl::Status status = RunHalving(*plan, job);
  if (absl::IsInternal(status) || absl::IsResourceExhausted(status)) {
    return GiveUp(status);
  }
  if (status.ok()) worked_on_ = backend_->name();
  return status;
}

Address Session::Constant(const Buffer& data) {
  const std::pair key(data.data(), data.size());
  if (!constants_.contains(key)) {
    Memory memory(*backend_, Space::kDevice, data.size());
    backend_->Upload(memory.as<void>(), data.data(), data.size());
    if (!StatusOf(*backend_).ok()) return 0;
    constants_.try_emplace(key, data, std::move(memory));
  }
  return constants_.at(key).second.address();
}

Address Session::Table(std::string bytes) {
  Buffer& buffer = tables_[bytes];
  if (!buffer.has_value()) buffer = Buffer::Own(std::move(bytes));
  return Constant(buffer);
}

}  // namespace qcast::gpu
