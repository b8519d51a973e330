#include "base/os/process.h"

#include <sched.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <csignal>

#include "base/os/file.h"

namespace qcast {

int AvailableCores() {
#ifdef __APPLE__
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
#else
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores)
                                                          : 1;
#endif
}

bool IsStandardOutput(const std::string& path) {
  return IsSameFile("/dev/fd/1", path);
}

bool IsStandardError(const std::string& path) {
  return IsSameFile("/dev/fd/2", path);
}

bool StandardErrorIsTerminal() { return isatty(STDERR_FILENO) != 0; }

void ConfigureProcess() {
  // A file that grows past its limit is then an error, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
#ifdef __GLIBC__
  // Activations come and go by the megabyte. Handing each back to the system
  // would cost a third of the time in page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

}  // namespace qcast
