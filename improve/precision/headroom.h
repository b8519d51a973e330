#ifndef QCAST_IMPROVE_PRECISION_HEADROOM_H_
#define QCAST_IMPROVE_PRECISION_HEADROOM_H_

#include <vector>

#include "improve/candidate.h"

namespace qcast {

// A subgraph's 8-bit ranges, moved out to where the peaks of other data will
// reach. `tails` is from before equalization, which levels the largest peaks.
GraphRanges WithHeadroom(const Candidate& candidate, int subgraph,
                         const Calibration& tails);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_HEADROOM_H_
