// What more precision costs.

#ifndef QCAST_IMPROVE_PRECISION_COST_MODEL_H_
#define QCAST_IMPROVE_PRECISION_COST_MODEL_H_

#include <vector>

#include "improve/candidate.h"
#include "ir/edit.h"
#include "rewrite/plan.h"
#include "targets/timing.h"

namespace qcast {

// In time on the target, and in bytes, as shares of one subgraph's as it is
// planned.
class CostModel {
 public:
  // Both outlive this.
  CostModel(const Candidate& candidate, int subgraph, const SubgraphPlan& plan);

  // What the overrides add.
  double Cost(const Overrides& overrides) const;

  // Its parts: that of an operator's own kernel and weights at a level, and
  // that of the casts of a tensor that both wide and narrow operators touch.
  double OperatorCost(int index, Level level) const;
  double CastCost(TensorId id) const;

  // The share of the time that an operator has as it is.
  double TimeShare(int index) const { return times_[index] / time_; }

  // Whether it computes in more bits than the mode's.
  bool IsWide(int index) const;

  // The operators that make and read a tensor. Uses::kNone stands for a port.
  std::vector<int> Around(TensorId id) const;
  bool has_wide_ports() const { return !options_.io; }

 private:
  const Subgraph& graph_;
  const SubgraphPlan& plan_;
  const PlanOptions& options_;
  Uses uses_;
  std::vector<double> times_;   // By operator.
  double time_ = kLeastSaving;  // With the call.
  double weights_ = 1;
};

// By operator: the mean of its shares of the multiply-accumulates and of the
// weights.
std::vector<double> WorkShares(const Subgraph& graph);

// Their sum over the operators that have overrides.
double RaisedShare(const Model& model, int subgraph,
                   const Overrides& overrides);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_COST_MODEL_H_
