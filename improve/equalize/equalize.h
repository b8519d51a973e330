// Multiplies channels by factors that the weights around them undo, so that
// small channels get their share of a tensor's steps.

#ifndef QCAST_IMPROVE_EQUALIZE_EQUALIZE_H_
#define QCAST_IMPROVE_EQUALIZE_EQUALIZE_H_

#include <vector>

#include "improve/equalize/channel_classes.h"
#include "ir/graph.h"

namespace qcast {

// By tensor, then by channel. Empty for a tensor that stays as it is.
using ChannelFactors = std::vector<std::vector<float>>;

// Changes the constants, so that the graph's outputs stay as they are.
void ApplyFactors(const ChannelClasses& classes, const ChannelFactors& factors,
                  Subgraph& graph);

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_EQUALIZE_H_
