// What lies between a model's last layers and an output.

#ifndef QCAST_IR_HEAD_H_
#define QCAST_IR_HEAD_H_

#include <vector>

#include "ir/edit.h"

namespace qcast {

struct Head {
  bool only_moves() const;

  // It turns logits into rows of boxes and scores, as a detector's does.
  bool decodes = false;
  std::vector<const Operator*> layers;  // None has an activation.
  std::vector<const Operator*> rest;
};

// Empty unless all of the output comes from layers that have no other layer
// after them.
Head FindHeadOf(const Subgraph& graph, TensorId output);

}  // namespace qcast

#endif  // QCAST_IR_HEAD_H_
