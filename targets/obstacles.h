// Holds any model, whoever made it, against a target.

#ifndef QCAST_TARGETS_OBSTACLES_H_
#define QCAST_TARGETS_OBSTACLES_H_

#include <optional>
#include <string>

#include "targets/target.h"

namespace qcast {

// Why an operator would not run on the target itself, and what follows.
struct Obstacle {
  enum class Outcome {
    kFails,        // The model does not load, or computes wrong values.
    kFallsBack,    // The target's fallback runs the operator.
    kNeedsKernel,  // A custom operator, which the application can register.
  };

  Outcome outcome = Outcome::kFails;
  std::string reason;
  // The target takes the operator, and only then fails or gets it wrong.
  bool is_fault = false;
};

// "fails", "fallback" or "needs-kernel".
const char* ToString(Obstacle::Outcome outcome);

// Nothing if the target runs the operator, which need not be valid.
std::optional<Obstacle> FindObstacle(const Model& model, const Subgraph& graph,
                                     const Operator& op, const Target& target);

// The form whose kernel runs the operator. For a cast it is the integer one.
Form FormOf(const Subgraph& graph, const Operator& op);

}  // namespace qcast

#endif  // QCAST_TARGETS_OBSTACLES_H_
