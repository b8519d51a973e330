// A target's profile, through `inspect` and the main job.

#include "fuzz/support.h"
#include "targets/profile.h"

void qcast::fuzz::Try(std::string_view input) {
  const absl::StatusOr<Target> target = ParseProfile(input);
  if (!target.ok()) return;
  std::ignore = InspectModel(kModel, &*target);
  QuantizeOptions options = QuickOptions();
  options.graph.target = *target;
  if (input.size() % 4 != 0) options.ranges = {BareRanges()};
  std::ignore = QuantizeModel(kModel, options);
}
