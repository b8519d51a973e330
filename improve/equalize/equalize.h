// Multiplies channels by factors that the weights around them undo, so that
// small channels get their share of a tensor's steps.

#ifndef QCAST_IMPROVE_EQUALIZE_EQUALIZE_H_
#define QCAST_IMPROVE_EQUALIZE_EQUALIZE_H_

#include <set>
#include <vector>

#include "improve/equalize/channel_classes.h"
#include "improve/equalize/channel_sizes.h"

namespace qcast {

struct EqualizeOptions {
  bool operator==(const EqualizeOptions&) const = default;

  // 1 makes all channels as large as the largest. The weights that mix them
  // then get uneven instead, so less can be better. Others always get 1.
  float strength = 0.75F;
  // The same after RELU6, which clips a channel that outgrows its bound.
  float capped_strength = 1;
  // The layers' weights have one scale, so their rows have to share it.
  bool per_tensor = false;
};

// By tensor, then by channel. Empty for a tensor that stays as it is.
using ChannelFactors = std::vector<std::vector<float>>;

// `narrow` are the tensors that are rounded to 8 bits.
ChannelFactors ChooseFactors(const Subgraph& graph,
                             const ChannelClasses& classes,
                             const ChannelSizes& sizes,
                             const std::set<TensorId>& narrow,
                             const EqualizeOptions& options);

// Changes the constants, so that the graph's outputs stay as they are.
void ApplyFactors(const ChannelClasses& classes, const ChannelFactors& factors,
                  Subgraph& graph);

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_EQUALIZE_H_
