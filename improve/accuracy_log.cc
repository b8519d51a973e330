#include "improve/accuracy_log.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace qcast {

std::string AccuracyLog::Repair::Deeds() const {
  std::vector<std::string> deeds;
  if (took_steps) deeds.emplace_back("took the accuracy steps after all");
  if (fallback) {
    deeds.push_back(
        absl::StrFormat("fell back to %s mode", ToString(*fallback)));
  }
  if (raised_operators > 0) {
    deeds.push_back(absl::StrFormat(
        "raised %d operators, with %.0f%% of the work and weights",
        raised_operators, 100 * cost));
  }
  return absl::StrJoin(deeds, ", and ");
}

}  // namespace qcast
