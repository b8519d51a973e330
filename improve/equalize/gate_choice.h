// Where equalization is worth the operators that it takes to pass a gate.

#ifndef QCAST_IMPROVE_EQUALIZE_GATE_CHOICE_H_
#define QCAST_IMPROVE_EQUALIZE_GATE_CHOICE_H_

#include <set>
#include <vector>

#include "improve/equalize/transform.h"

namespace qcast {

class GateChoice {
 public:
  // `time` is the subgraph's with no gate split.
  GateChoice(const TransformContext& context, TransformOptions options,
             double time);

  // The gates with the most predicted gain, less this share of the price of
  // their time.
  std::set<TensorId> At(double price) const;

 private:
  struct Offer {
    TensorId gate;
    double gain;  // As shares of the noise and of the time.
    double cost;
  };

  std::vector<Offer> offers_;  // The best first.
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_GATE_CHOICE_H_
