#ifndef QCAST_REWRITE_VERIFY_H_
#define QCAST_REWRITE_VERIFY_H_

#include "base/status.h"
#include "model/graph.h"

namespace qcast {

// Checks each operator that qcast made integer against what LiteRT's kernels
// demand, much of which they do not check themselves. A failure is a fault of
// qcast's, and the model must not be written.
absl::Status Verify(const Model& model);

}  // namespace qcast

#endif  // QCAST_REWRITE_VERIFY_H_
