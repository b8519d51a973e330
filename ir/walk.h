// Steps that walks over a graph share.

#ifndef QCAST_IR_WALK_H_
#define QCAST_IR_WALK_H_

#include <algorithm>
#include <optional>
#include <vector>

#include "ir/edit.h"

namespace qcast {

// The operator that makes a tensor. Null if there is none, or none with `code`.
inline const Operator* Producer(const Subgraph& graph, const Uses& uses,
                                TensorId id, std::optional<OpCode> code = {}) {
  if (uses.producer(id) == Uses::kNone) return nullptr;
  const Operator& op = graph.operators[uses.producer(id)];
  return !code || op.code == code ? &op : nullptr;
}

// `marks` is by tensor. Both pass over absent operands.
inline void Mark(const std::vector<TensorId>& ids, std::vector<bool>& marks) {
  for (const TensorId id : ids) {
    if (id != kNoTensor) marks[id] = true;
  }
}
inline bool AnyMarked(const std::vector<TensorId>& ids,
                      const std::vector<bool>& marks) {
  return std::ranges::any_of(
      ids, [&](TensorId id) { return id != kNoTensor && marks[id]; });
}

}  // namespace qcast

#endif  // QCAST_IR_WALK_H_
