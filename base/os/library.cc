#include "base/os/library.h"

#include <dlfcn.h>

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
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::string OwnCodePath() {
  static constexpr char kOwnByte = 0;
  Dl_info library{.dli_fname = ""};
  dladdr(&kOwnByte, &library);
  return library.dli_fname;
}

}  // namespace qcast
