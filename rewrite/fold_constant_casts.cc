#include "model/convert.h"
#include "rewrite/casts.h"
#include "rewrite/match.h"

namespace qcast {

absl::Status FoldConstantCasts(Subgraph& graph) {
  std::vector<bool> erase(graph.operators.size());
  for (size_t index = 0; index < erase.size(); ++index) {
    const Operator& op = graph.operators[index];
    if (!op.is_volatile || !graph.tensors[op.inputs[0]].is_constant()) continue;
    const Tensor& input = graph.tensors[op.inputs[0]];
    Tensor& output = graph.tensors[op.outputs[0]];
    const bool quantizes = op.code == OpCode::QUANTIZE;
    if (!quantizes && BitWidth(input.type) <= 16) continue;
    QCAST_ASSIGN_OR_RETURN(output, quantizes
                                       ? Quantize(input, *output.quantization)
                                       : ToFloat32(input));
    erase[index] = true;
  }
  EraseOperators(graph, erase);
  return absl::OkStatus();
}

}  // namespace qcast
