#include "base/os/process.h"

#include <malloc.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>

#include "base/os/file.h"

namespace qcast {

int AvailableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores)
                                                          : 1;
}

bool IsStandardOutput(const std::string& path) {
  return IsSameFile("/proc/self/fd/1", path);
}

bool IsStandardError(const std::string& path) {
  return IsSameFile("/proc/self/fd/2", path);
}

bool StandardErrorIsTerminal() { return isatty(STDERR_FILENO) != 0; }

void ConfigureProcess() {
  // A file that grows past its limit is then an error, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  // Activations come and go by the megabyte. Handing each back to the system
  // would cost a third of the time in page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

}  // namespace qcast
