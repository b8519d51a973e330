// Which channels can be multiplied by a factor that the weights around them
// undo, and which must then get the same one.

#ifndef QCAST_IMPROVE_EQUALIZE_CHANNEL_CLASSES_H_
#define QCAST_IMPROVE_EQUALIZE_CHANNEL_CLASSES_H_

#include <optional>
#include <set>
#include <vector>

#include "improve/linear_layer.h"
#include "ir/graph.h"

namespace qcast {

struct ChannelClasses {
  // The class of the channels that must stay as they are.
  static constexpr int kFixed = 0;

  // A class whose factor is that of two others multiplied, as after a
  // squeeze-excite gate.
  struct Product {
    int result;
    int left;
    int right;
  };

  bool IsFixed(TensorId id) const;

  int count = 0;
  // By tensor, then by channel. Empty for a tensor that is all fixed.
  std::vector<std::vector<int>> of;
  std::vector<Product> products;  // No result is an operand of another.
  // By tensor: whether RELU6 makes it. That still clips at 6, so a channel can
  // grow only as far as it stays below.
  std::vector<bool> is_capped;
  // By class: whether only linear operators touch it, so its sign may change.
  std::vector<bool> is_linear;
  // By operator: those whose constants take up the factors.
  std::vector<std::optional<LinearLayer>> layers;
  std::vector<bool> is_scaler;
};

struct ChannelRules {
  std::set<TensorId> fixed;
  // The results of the operators that compute in more than 8 bits. If such a
  // one is a MUL by a constant for each channel, it can take up any factors.
  std::set<TensorId> wide;
};

ChannelClasses FindChannelClasses(const Model& model, int subgraph,
                                  const ChannelRules& rules);

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_CHANNEL_CLASSES_H_
