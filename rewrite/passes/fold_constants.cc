#include <algorithm>

#include "ir/edit.h"
#include "ir/op_description.h"
#include "kernels/dispatch.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// A result may be this much larger than its operands. Beyond that, as for a
// broadcast mask, computing it is better than storing it.
constexpr int64_t kMaxGrowthBytes = 4096;

bool IsFoldable(const Subgraph& graph, const Uses& uses, const Operator& op) {
  if (FindDescription(op.code) == nullptr) return false;
  int64_t growth = 0;
  for (const TensorId id : op.inputs) {
    if (id == kNoTensor) continue;
    const Tensor& input = graph.tensors[id];
    if (!input.is_dense_constant() || input.quantization ||
        std::ranges::count(graph.inputs, id) > 0) {
      return false;
    }
    growth -= input.num_bytes();
  }
  for (const TensorId id : op.outputs) {
    if (uses.is_output(id) || graph.tensors[id].quantization) return false;
    growth += graph.tensors[id].num_bytes();
  }
  return growth <= kMaxGrowthBytes;
}

}  // namespace

void FoldConstants(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<bool> erase(graph.operators.size());
  for (size_t index = 0; index < erase.size(); ++index) {
    const Operator& op = graph.operators[index];
    if (!IsFoldable(graph, uses, op)) continue;
    const absl::StatusOr<std::vector<Tensor>> results = Evaluate(graph, op);
    // LiteRT does not take every empty constant.
    if (!results.ok() ||
        std::ranges::count(*results, 0, &Tensor::num_elements) > 0) {
      continue;
    }
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      graph.tensors[op.outputs[i]] = (*results)[i];
    }
    erase[index] = true;
  }
  EraseOperators(graph, erase);
}

}  // namespace qcast
