// Targets as JSON. docs/targets.md describes the format.

#ifndef QCAST_TARGETS_PROFILE_H_
#define QCAST_TARGETS_PROFILE_H_

#include <string>
#include <string_view>

#include "base/os/file.h"
#include "targets/target.h"

namespace qcast {

absl::StatusOr<Target> ParseProfile(std::string_view text);

// The text of a built-in profile, or else of the file of that name. A name that
// is neither gives kFailedPrecondition.
absl::StatusOr<std::string> ReadProfile(const InputFile& file);

// Reads and parses.
absl::StatusOr<Target> LoadTarget(const InputFile& file);

bool IsBuiltInTarget(const std::string& name);

}  // namespace qcast

#endif  // QCAST_TARGETS_PROFILE_H_
