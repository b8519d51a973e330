// Adds operators that change no value, where that frees uneven channels to be
// equalized.

#ifndef QCAST_IMPROVE_EQUALIZE_FREE_CHANNELS_H_
#define QCAST_IMPROVE_EQUALIZE_FREE_CHANNELS_H_

#include <set>
#include <vector>

#include "improve/equalize/channel_classes.h"
#include "improve/equalize/channel_sizes.h"
#include "ir/graph.h"
#include "rewrite/plan.h"

namespace qcast {

struct Scaler {
  TensorId input;
  TensorId result;
};

// Puts a MUL by ones between 8-bit layers and the wide operators beside them,
// unless a constant there can take up the factors already. The MULs are to be
// wide too.
std::vector<Scaler> AddScalers(const ChannelClasses& classes,
                               const ChannelRules& rules,
                               const ChannelSizes& sizes, Subgraph& graph);

// HARD_SWISH and swish are x times a gate of x.
struct Gate {
  TensorId input;
  TensorId result;  // Of the HARD_SWISH or the LOGISTIC.
  double time;      // What splitting it adds.
};

// Those that are planned in int8, or in float for speed, and can be split.
std::vector<Gate> FindGates(const Subgraph& graph, const SubgraphPlan& plan,
                            const Target& target);

// Gives each gate a 1x1 depthwise convolution, which can undo the factors of x.
// The new tensors have stored ranges.
void SplitGates(const std::set<TensorId>& results, Subgraph& graph);

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_FREE_CHANNELS_H_
