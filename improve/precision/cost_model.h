// What more precision costs.

#ifndef QCAST_IMPROVE_PRECISION_COST_MODEL_H_
#define QCAST_IMPROVE_PRECISION_COST_MODEL_H_

#include <vector>

#include "rewrite/plan.h"

namespace qcast {

// In work and weights alike, as shares of one subgraph's in its plain form.
class CostModel {
 public:
  // For an added operator, or the casts around one with an override: about that
  // of an element-wise operator beside a whole network.
  static constexpr double kOperatorCost = 0.002;

  CostModel(const Model& model, int subgraph);

  // The mean of the shares of the multiply-accumulates and of the weights that
  // those operators have.
  double Share(const Overrides& overrides) const;

  // What the overrides add to the model's cost.
  double Cost(const Overrides& overrides) const;

 private:
  double ShareOf(const Place& result) const;

  int subgraph_;
  std::vector<double> shares_;  // By an operator's result.
};

// The bytes that weights of a narrower type take more in int8.
int64_t BytesToWiden(const Tensor& weights, const UniformType& type,
                     int64_t readers);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_COST_MODEL_H_
