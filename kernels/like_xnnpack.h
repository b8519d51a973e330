// The commonest int8 operators, rounded as LiteRT's default delegate rounds
// them. One code that differs changes many after it, so without these a
// comparison would show another draw of the rounding errors than LiteRT's.

#ifndef QCAST_KERNELS_LIKE_XNNPACK_H_
#define QCAST_KERNELS_LIKE_XNNPACK_H_

#include "kernels/kernel.h"

namespace qcast {

// An empty Kernel if there is none for this node.
absl::StatusOr<Kernel> PrepareLikeXnnpack(const Node& node,
                                          Workspace& workspace);

}  // namespace qcast

#endif  // QCAST_KERNELS_LIKE_XNNPACK_H_
