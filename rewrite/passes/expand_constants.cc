#include "formats/tflite/sparse.h"
#include "ir/edit.h"
#include "ir/fake_quant.h"
#include "kernels/dispatch.h"
#include "rewrite/chunks.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// What an operator makes of a constant, if it only changes its stored form.
absl::StatusOr<Tensor> Expand(const Subgraph& graph, const Operator& op) {
  const absl::Status declined = Unsupported("it computes");
  const Tensor& input = graph.tensors[op.inputs[0]];
  const Tensor& output = graph.tensors[op.outputs[0]];
  switch (op.code) {
    case OpCode::DENSIFY:
      return input;
    case OpCode::CAST:
      if (!output.is_float() || !IsHalf(input.type)) return declined;
      return ToFloat32InChunks(input);
    case OpCode::DEQUANTIZE: {
      // Weights of under 8 bits would only grow.
      if (!output.is_float() || BitWidth(input.type) < 8) return declined;
      QCAST_ASSIGN_OR_RETURN(Tensor values, ToFloat32InChunks(input));
      values.grid = input.quantization;
      return values;
    }
    case OpCode::QUANTIZE:
    case OpCode::FAKE_QUANT: {
      QCAST_ASSIGN_OR_RETURN(std::vector<Tensor> results, Evaluate(graph, op));
      if (op.code == OpCode::FAKE_QUANT) results[0].grid = *FakeQuantType(op);
      return results[0];
    }
    default:
      return declined;
  }
}

}  // namespace

absl::Status ExpandConstants(Subgraph& graph) {
  for (Tensor& tensor : graph.tensors) {
    if (!tensor.is_sparse || !tensor.is_constant()) continue;
    QCAST_ASSIGN_OR_RETURN(tensor,
                           At(Densify(tensor), "tensor '", tensor.name, "'"));
  }
  const Uses uses(graph);
  std::vector<bool> erase(graph.operators.size());
  for (size_t index = 0; index < erase.size(); ++index) {
    Operator& op = graph.operators[index];
    if (op.inputs.size() != 1 || op.outputs.size() != 1 ||
        op.inputs[0] == kNoTensor ||
        !graph.tensors[op.inputs[0]].is_constant()) {
      continue;
    }
    if (uses.is_output(op.outputs[0]) && op.code != OpCode::DENSIFY) continue;
    absl::StatusOr<Tensor> expanded = Expand(graph, op);
    if (!expanded.ok()) continue;
    expanded->name = graph.tensors[op.outputs[0]].name;
    graph.tensors[op.outputs[0]] = *std::move(expanded);
    erase[index] = true;
  }
  EraseOperators(graph, erase);
  return absl::OkStatus();
}

}  // namespace qcast
