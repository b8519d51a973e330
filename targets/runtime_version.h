#ifndef QCAST_TARGETS_RUNTIME_VERSION_H_
#define QCAST_TARGETS_RUNTIME_VERSION_H_

#include <string>

#include "base/status.h"
#include "targets/target.h"

namespace qcast {

// Takes from the target and its fallback what an older runtime lacks. Versions
// from 1.0 to 2.4 are LiteRT's, and those from 2.5 on are TensorFlow Lite's.
absl::Status CapVersions(const std::string& runtime_version, Target& target);

}  // namespace qcast

#endif  // QCAST_TARGETS_RUNTIME_VERSION_H_
