// The constants that a plan quantizes, and the operators that read each.

#ifndef QCAST_IMPROVE_PLANNED_WEIGHTS_H_
#define QCAST_IMPROVE_PLANNED_WEIGHTS_H_

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "improve/candidate.h"

namespace qcast {

struct PlannedWeights {
  // Whether it has two axes, and a scale for each row or block.
  bool is_matrix() const {
    return weights.rank() == 2 && (type.axis() == 0 || type.block_size() > 0);
  }

  Tensor weights;
  UniformType type;
  // By an operator's result: the index of its input.
  std::map<Place, int> readers;
  bool is_symmetric = true;
  bool rounds_input = false;  // Its kernel is hybrid.
  bool is_table = false;      // A lookup reads it.
};

// One for each reader. Weights that lie on a grid already are exact as they
// are, and are left out.
absl::StatusOr<std::vector<PlannedWeights>> FindPlannedWeights(
    const Candidate& candidate);

// One for each content, with all readers that give it the same type. Their
// scales are not searched.
using TiedWeights = std::map<ConstantKey, PlannedWeights>;
absl::StatusOr<TiedWeights> FindTiedWeights(
    Candidate candidate,
    const std::function<bool(const PlannedWeights&)>& is_wanted);

// The weights at their nearest codes, as a float constant.
absl::StatusOr<Tensor> RoundToGrid(const Tensor& weights,
                                   const UniformType& type, int threads);

// One subgraph of a candidate as it will compute, but in float and with its
// tensors' ids. Hybrid operators do not round their inputs.
struct FakeQuantized {
  Model model;  // Its layers' weights lie on their grids.
  std::vector<std::optional<UniformType>> rounding;  // By tensor.
};
absl::StatusOr<FakeQuantized> FakeQuantize(const Candidate& candidate,
                                           int subgraph);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PLANNED_WEIGHTS_H_
