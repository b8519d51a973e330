// The ways in which a budget can raise a subgraph's operators, and their costs.

#ifndef QCAST_IMPROVE_MOVES_H_
#define QCAST_IMPROVE_MOVES_H_

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "improve/candidate.h"
#include "ir/edit.h"

namespace qcast {

// Operators that are raised together: their new levels, by operator.
using Move = std::map<int, Level>;

class Moves {
 public:
  // `base` outlives this.
  Moves(const Candidate& base, int subgraph);

  // The move that spares a result its rounding, which takes raising all that
  // read it too. May be empty. `candidate` has the moves so far, and that plan.
  Move For(TensorId result, const Candidate& candidate,
           const SubgraphPlan& plan) const;
  // The last layer with weights before an output and all between them, if that
  // costs next to nothing. Otherwise empty.
  Move ForHead(TensorId output, const Candidate& candidate,
               const SubgraphPlan& plan) const;
  // One for each operator that can still be raised.
  std::vector<Move> All(const Candidate& candidate,
                        const SubgraphPlan& plan) const;

  // With the operators that only move values between the raised ones.
  Move Joined(const std::vector<Move>& moves) const;

  void Apply(const Move& move, const char* reason, PlanOptions& options) const;

  // See AccuracyLog::Trial::cost.
  double Share(const Move& move) const;
  // The same, with what casts and float weights add.
  double Cost(const Move& move) const;

 private:
  void AddCosts(const std::function<int64_t(const Operator&)>& count);
  void AddMovements(Move& move) const;
  void RaiseOperator(int subgraph, const Operator& op,
                     const PrecisionOverride& raise,
                     PlanOptions& options) const;
  std::optional<Level> NextLevel(int index, const Candidate& candidate,
                                 const SubgraphPlan& plan) const;

  const Candidate& base_;
  int subgraph_;
  const Subgraph& graph_;
  Uses uses_;
  std::vector<double> costs_;  // By operator. They add up to one.
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_MOVES_H_
