// Adds operators that change no value, where that frees uneven channels to be
// equalized. Both give `sizes` an entry for each tensor that they add.

#ifndef QCAST_IMPROVE_EQUALIZE_FREE_CHANNELS_H_
#define QCAST_IMPROVE_EQUALIZE_FREE_CHANNELS_H_

#include <set>
#include <vector>

#include "improve/equalize/channel_classes.h"
#include "improve/equalize/channel_sizes.h"

namespace qcast {

// Puts a MUL by ones between 8-bit layers and the wide operators beside them,
// unless a constant there can take up the factors already. Returns the results
// of the MULs, which are to be wide too.
std::vector<TensorId> AddScalers(const ChannelClasses& classes,
                                 const ChannelRules& rules, Subgraph& graph,
                                 ChannelSizes& sizes);

// HARD_SWISH and swish are x times a gate of x. This gives the gate a 1x1
// depthwise convolution of its own, which can undo the factors of x.
void SplitGates(const ChannelRules& rules, Subgraph& graph,
                ChannelSizes& sizes);

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_FREE_CHANNELS_H_
