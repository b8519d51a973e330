#include "base/os/library.h"

#include <dlfcn.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#include <sys/syslimits.h>
#endif

#include <filesystem>

namespace qcast {

absl::StatusOr<void*> LoadSymbol(const std::string& library,
                                 const char* symbol) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = handle != nullptr ? dlsym(handle, symbol) : nullptr;
  if (address == nullptr) return absl::InternalError(dlerror());
  return address;
}

std::string ProgramPath() {
  std::error_code ignored;
#ifdef __APPLE__
  std::string path(PATH_MAX, '\0');
  uint32_t size = PATH_MAX;
  _NSGetExecutablePath(path.data(), &size);
  return std::filesystem::canonical(path.c_str(), ignored);
#else
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
#endif
}

std::string OwnCodePath() {
  static constexpr char kOwnByte = 0;
  Dl_info library{.dli_fname = ""};
  dladdr(&kOwnByte, &library);
  return library.dli_fname;
}

}  // namespace qcast
