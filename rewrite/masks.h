// Masks hide logits by adding, or choosing, a huge negative number.

#ifndef QCAST_REWRITE_MASKS_H_
#define QCAST_REWRITE_MASKS_H_

#include "ir/graph.h"
#include "rewrite/ranges.h"

namespace qcast {

// No real logit is this large.
constexpr float kMaskMagnitude = 1000;

// Where masked logits are ranked, cuts their ranges and those of the masks to
// what still hides a place. The huge values then saturate.
void TrimMasks(const Subgraph& graph, GraphRanges& ranges);

}  // namespace qcast

#endif  // QCAST_REWRITE_MASKS_H_
