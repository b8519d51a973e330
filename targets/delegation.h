// How a whole model is shared between a target and its fallback.

#ifndef QCAST_TARGETS_DELEGATION_H_
#define QCAST_TARGETS_DELEGATION_H_

#include <optional>
#include <string>
#include <vector>

#include "targets/obstacles.h"

namespace qcast {

struct Delegation {
  // For each operator of each subgraph, in order.
  std::vector<std::optional<Obstacle>> obstacles;
  int partitions = 0;  // Of all subgraphs.
  // What they hold of the multiply-accumulates; or of the operators, if there
  // are none.
  double share = 0;
};

// The model need not be valid.
Delegation Delegate(const Model& model, const Target& target);

// Why a model that was written for another target should not be given to this
// accelerator. Empty if it may be.
std::string WhyNotFor(const Model& model, const Target& accelerator);

}  // namespace qcast

#endif  // QCAST_TARGETS_DELEGATION_H_
