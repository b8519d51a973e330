#include "ir/edit.h"
#include "ir/fake_quant.h"
#include "rewrite/passes.h"

namespace qcast {

void PinFakeQuant(Subgraph& graph) {
  std::vector<Operator> operators;
  for (Operator& op : graph.operators) {
    if (op.code == OpCode::FAKE_QUANT && op.attributes.num_bits == 8) {
      if (const absl::StatusOr<UniformType> type = FakeQuantType(op);
          type.ok()) {
        const TensorId codes = AddTensor(
            graph,
            QuantizedLike(graph.tensors[op.outputs[0]], "/quantized", *type));
        operators.push_back({.code = OpCode::QUANTIZE,
                             .inputs = op.inputs,
                             .outputs = {codes}});
        operators.push_back({.code = OpCode::DEQUANTIZE,
                             .inputs = {codes},
                             .outputs = op.outputs});
        continue;
      }
    }
    operators.push_back(std::move(op));
  }
  graph.operators = std::move(operators);
}

}  // namespace qcast
