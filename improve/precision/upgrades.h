// The ways in which a subgraph's operators can get more precision.

#ifndef QCAST_IMPROVE_PRECISION_UPGRADES_H_
#define QCAST_IMPROVE_PRECISION_UPGRADES_H_

#include <optional>
#include <string>
#include <vector>

#include "improve/candidate.h"
#include "ir/edit.h"

namespace qcast {

class Upgrades {
 public:
  // `candidate` has the overrides so far, and outlives this. `plan` is its own.
  Upgrades(const Candidate& candidate, int subgraph, const SubgraphPlan& plan,
           std::string reason);

  // The level above that at which the plan has the operator, if there is one.
  std::optional<Level> NextLevel(int index) const;

  // Raises an operator to a level.
  void Add(int index, Level level, Overrides& overrides) const;

  // One for each operator that can still be raised.
  std::vector<Overrides> All() const;

 private:
  const Candidate& candidate_;
  int subgraph_;
  const Subgraph& graph_;
  const SubgraphPlan& plan_;
  std::string reason_;
};

// Adds what those overrides imply: the operators that only move values between
// raised ones, and all that a raised call runs.
Overrides Completed(Overrides overrides, const Candidate& candidate,
                    int subgraph);

// The candidate with those overrides, completed, and with its shifts up to
// date.
absl::StatusOr<Candidate> Raised(Candidate candidate, int subgraph,
                                 const Overrides& overrides);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_UPGRADES_H_
