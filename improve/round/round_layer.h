// Chooses a layer's codes and bias for the least error at its output.

#ifndef QCAST_IMPROVE_ROUND_ROUND_LAYER_H_
#define QCAST_IMPROVE_ROUND_ROUND_LAYER_H_

#include <span>
#include <vector>

#include "improve/round/moments.h"

namespace qcast {

struct RoundOptions {
  bool operator==(const RoundOptions&) const = default;

  bool feeds_errors_back = true;  // Else each weight goes to its nearest code.
  bool corrects_bias = true;
  // Tries larger scales for channels with few weights, and smaller ones for a
  // whole tensor.
  bool searches_scales = true;
  bool polishes = false;
};

// Float constants for the operator. The weights lie on their grid.
struct RoundedLayer {
  void ApplyTo(Subgraph& graph, Operator& op) const;

  LinearLayer layer;
  Tensor weights;
  Tensor bias;  // No constant if the operator has none.
};

// `type` is the planned one. The layer's input has been multiplied by `factors`
// since the moments were measured.
absl::StatusOr<RoundedLayer> RoundLayer(const Subgraph& graph,
                                        const Operator& op,
                                        const UniformType& type,
                                        const LayerMoments& moments,
                                        std::span<const float> factors,
                                        const RoundOptions& options);

}  // namespace qcast

#endif  // QCAST_IMPROVE_ROUND_ROUND_LAYER_H_
