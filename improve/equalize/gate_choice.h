// Where equalization is worth the operators that it takes to pass a gate.

#ifndef QCAST_IMPROVE_EQUALIZE_GATE_CHOICE_H_
#define QCAST_IMPROVE_EQUALIZE_GATE_CHOICE_H_

#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "data/run_options.h"
#include "improve/equalize/transform.h"

namespace qcast {

class GateChoice {
 public:
  // `time` is the subgraph's with no gate split. `samples` show the blame then.
  static absl::StatusOr<GateChoice> Make(const TransformContext& context,
                                         TransformOptions options, double time,
                                         const std::vector<Sample>& samples,
                                         const RunOptions& run);

  // The gates with the most predicted gain, less this share of the price of
  // their time. All of them for zero.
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
