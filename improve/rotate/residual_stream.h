// The sum that a transformer's layers read through RMSNorms and add to. Those
// norms see only its length, so the whole of it can be rotated.

#ifndef QCAST_IMPROVE_ROTATE_RESIDUAL_STREAM_H_
#define QCAST_IMPROVE_ROTATE_RESIDUAL_STREAM_H_

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace qcast {

// Of one subgraph. The numbers are indices of operators.
struct ResidualStream {
  // An operator that multiplies the stream by a constant for each channel, and
  // the dense layers that read the result.
  struct Gain {
    int op = 0;
    int input = 0;  // That of the constant. The stream is the other.
    std::vector<int> layers;
    std::vector<TensorId> tensors;
  };

  int width = 0;
  std::vector<int> lookups;
  std::vector<int> writers;  // Dense layers.
  std::vector<int> readers;  // Those that have no gain before them.
  std::vector<Gain> gains;
  std::vector<TensorId> tensors;  // After the lookups.
};

// It starts at the lookups in tables, and is empty if there are none. Nothing
// if any operator would mind a rotation.
std::optional<ResidualStream> FindResidualStream(const Model& model,
                                                 int subgraph);

}  // namespace qcast

#endif  // QCAST_IMPROVE_ROTATE_RESIDUAL_STREAM_H_
