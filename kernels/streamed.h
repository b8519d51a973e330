// Runs operators on weights where they lie. An Executor keeps a packed float
// copy of every matrix, for which a large model has no room.

#ifndef QCAST_KERNELS_STREAMED_H_
#define QCAST_KERNELS_STREAMED_H_

#include <vector>

#include "base/status.h"
#include "ir/graph.h"

namespace qcast {

// `inputs` are constants, by the operator's input. An absent one is ignored.
absl::StatusOr<std::vector<Tensor>> RunAlone(const Subgraph& graph,
                                             const Operator& op,
                                             std::vector<Tensor> inputs);

// The same for a FULLY_CONNECTED, in any precision, on a matrix of rows.
absl::StatusOr<Tensor> RunDense(const Subgraph& graph, const Operator& op,
                                const std::vector<Tensor>& inputs);

}  // namespace qcast

#endif  // QCAST_KERNELS_STREAMED_H_
