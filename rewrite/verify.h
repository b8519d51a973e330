#ifndef QCAST_REWRITE_VERIFY_H_
#define QCAST_REWRITE_VERIFY_H_

#include <string>
#include <vector>

#include "base/status.h"
#include "ir/graph.h"
#include "targets/target.h"

namespace qcast {

// Checks each operator that qcast made integer against what LiteRT's kernels
// demand, much of which they do not check themselves. A failure is a fault of
// qcast's, and the model must not be written.
absl::Status Verify(const Model& model);

// Refuses a finalized model if the target cannot run an operator of it, and
// warns of those that fall back or need a kernel from the application.
absl::Status VerifyOnTarget(const Model& model, const Target& target,
                            std::vector<std::string>& warnings);

}  // namespace qcast

#endif  // QCAST_REWRITE_VERIFY_H_
