#include <map>

#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "rewrite/passes.h"

namespace qcast {

absl::Status ExpandHybridWeights(Subgraph& graph) {
  std::map<TensorId, TensorId> expanded;
  for (Operator& op : graph.operators) {
    const OpDescription* description = FindDescription(op.code);
    if (description == nullptr || description->hybrid == HybridForm::kNone ||
        !graph.tensors[op.outputs[0]].is_float()) {
      continue;
    }
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      TensorId& id = op.inputs[i];
      if (id == kNoTensor || description->role(i) != Role::kWeights) continue;
      const Tensor& weights = graph.tensors[id];
      if (weights.type != ElementType::INT8 || !weights.quantization ||
          !weights.is_constant()) {
        continue;
      }
      if (!expanded.contains(id)) {
        QCAST_ASSIGN_OR_RETURN(Tensor values, ToFloat32(weights));
        values.grid = weights.quantization;
        expanded[id] = AddTensor(graph, std::move(values));
      }
      id = expanded[id];
      op.attributes.asymmetric_quantize_inputs = false;
      op.version = 1;
      op.was_hybrid = true;
    }
  }
  return absl::OkStatus();
}

}  // namespace qcast
