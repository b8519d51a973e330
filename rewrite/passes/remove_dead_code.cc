#include <algorithm>

#include "ir/edit.h"
#include "ir/op_description.h"
#include "rewrite/passes.h"

namespace qcast {

void RemoveDeadCode(Subgraph& graph) {
  std::vector<bool> is_needed(graph.tensors.size());
  for (const TensorId id : graph.outputs) is_needed[id] = true;
  std::vector<bool> erase(graph.operators.size());
  for (size_t index = erase.size(); index-- > 0;) {
    const Operator& op = graph.operators[index];
    // An operator that qcast does not know may have effects, as may state.
    erase[index] = FindDescription(op.code) != nullptr &&
                   InputsWithRole(op, Role::kState).empty() &&
                   std::ranges::none_of(op.outputs, [&](TensorId id) {
                     return is_needed[id] || graph.tensors[id].is_variable;
                   });
    for (const TensorId id : op.inputs) {
      if (id != kNoTensor && !erase[index]) is_needed[id] = true;
    }
  }
  EraseOperators(graph, erase);
}

}  // namespace qcast
