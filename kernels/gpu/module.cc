#include "kernels/gpu/module.h"

#include <cstdlib>
#include <filesystem>

#include "base/os/library.h"

namespace qcast::gpu {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModuleName = "libqcast_cuda.so";

absl::StatusOr<fs::path> ModulePath() {
  const char* chosen = std::getenv("QCAST_GPU_MODULE");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  if (!LoadSymbol("libcuda.so.1", "cuInit").ok()) {
    return absl::NotFoundError("this machine has no NVIDIA driver");
  }
  // Beside the program, or beside the library or Python module with this code.
  std::error_code ignored;
  const fs::path program = fs::path(ProgramPath()).parent_path();
  const fs::path own = fs::path(OwnCodePath()).parent_path();
  for (const fs::path& folder : {program, program / "../lib", own}) {
    if (folder.is_absolute() && fs::exists(folder / kModuleName, ignored)) {
      return folder / kModuleName;
    }
  }
  return absl::NotFoundError(
      absl::StrCat("there is no ", kModuleName,
                   ", which takes CUDA, cuDNN and scripts/build to make"));
}

}  // namespace

absl::Status FindModule() { return ModulePath().status(); }

absl::StatusOr<std::unique_ptr<Backend>> LoadModule() {
  QCAST_ASSIGN_OR_RETURN(const fs::path path, ModulePath());
  // It stays loaded: CUDA's libraries clean up when the process ends.
  QCAST_ASSIGN_OR_RETURN(void* entry, At(LoadSymbol(path, "qcast_open_backend"),
                                         "cannot load its back end"));
  std::unique_ptr<Backend> backend(
      reinterpret_cast<decltype(&qcast_open_backend)>(entry)());
  QCAST_RETURN_IF_ERROR(StatusOf(*backend));
  return backend;
}

absl::Status StatusOf(const Backend& backend) {
  switch (backend.fault()) {
    case Backend::Fault::kNone:
      return absl::OkStatus();
    case Backend::Fault::kNoDevice:
      return absl::NotFoundError(backend.message());
    case Backend::Fault::kOutOfMemory:
      return absl::ResourceExhaustedError(backend.message());
    case Backend::Fault::kFailed:
      break;
  }
  return absl::InternalError(backend.message());
}

}  // namespace qcast::gpu
