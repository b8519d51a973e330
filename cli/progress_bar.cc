#include "cli/progress_bar.h"

#include <chrono>
#include <iostream>
#include <string>

#include "absl/strings/str_format.h"
#include "base/os/process.h"

namespace qcast::cli {

const char* ClearLine() { return StandardErrorIsTerminal() ? "\r\033[K" : ""; }

Progress MakeProgressBar() {
  if (!StandardErrorIsTerminal()) return {};
  using Clock = std::chrono::steady_clock;
  return [start = Clock::now(), next = Clock::time_point()](
             int64_t done, int64_t total) mutable {
    constexpr int64_t kWidth = 30;
    const Clock::time_point now = Clock::now();
    if (done == total) {
      std::cerr << ClearLine();
    } else if (now >= next) {
      next = now + std::chrono::milliseconds(100);
      const std::chrono::duration<double> left =
          (now - start) * (total - done) / done;
      std::cerr << absl::StrFormat(
          "%s[%-*s] %d/%d samples, %.0f s left", ClearLine(), kWidth,
          std::string(kWidth * done / total, '#'), done, total, left.count());
    }
  };
}

}  // namespace qcast::cli
