// The error that has built up at each inner tensor, and what its values were.

#ifndef QCAST_EVALUATE_LAYER_ERRORS_H_
#define QCAST_EVALUATE_LAYER_ERRORS_H_

#include <list>
#include <vector>

#include "evaluate/comparison.h"
#include "kernels/executor.h"

namespace qcast {

// For one thread. It observes the float model's run of a sample, and then the
// quantized model's.
class LayerErrors {
 public:
  explicit LayerErrors(const Pairing& pairing)
      : pairing_(pairing),
        exact_(pairing.twins.size()),
        seen_(pairing.twins.size()) {}

  Observer OfReference();
  // `errors` is by twin.
  Observer OfQuantized(std::vector<ErrorSums>& errors);

  // `errors` are the sums over all threads' samples.
  static std::vector<Comparison::Layer> Describe(
      const Subgraph& graph, const Pairing& pairing,
      const std::vector<ErrorSums>& errors,
      const std::list<LayerErrors>& threads);

 private:
  // It merges in any order.
  struct Distribution {
    Range observed;
    Histogram histogram;
    int64_t count = 0;
    int64_t clipped = 0;
  };

  // They last until the next call.
  std::span<const float> RealValues(const Operand& operand);
  void Remember(int index, const Operand& operand);

  const Pairing& pairing_;
  std::vector<std::vector<float>> exact_;  // By twin.
  std::vector<Distribution> seen_;
  Block scratch_;
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_LAYER_ERRORS_H_
