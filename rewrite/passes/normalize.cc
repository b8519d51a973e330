// The passes that make a model one plain float32 graph.

#include <cstring>
#include <map>

#include "formats/tflite/sparse.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/fake_quant.h"
#include "ir/match.h"
#include "ir/op_description.h"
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

// Sparse constants, and constants behind DEQUANTIZE, CAST, DENSIFY or fake
// quantization, become dense float32.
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

absl::Status WidenBfloat16(Subgraph& graph) {
  for (Operator& op : graph.operators) {
    for (ElementType* type :
         {&op.attributes.in_data_type, &op.attributes.out_data_type}) {
      if (*type == ElementType::BFLOAT16) *type = ElementType::FLOAT32;
    }
  }
  for (Tensor& tensor : graph.tensors) {
    if (tensor.type != ElementType::BFLOAT16) continue;
    if (tensor.is_constant()) {
      QCAST_ASSIGN_OR_RETURN(tensor, ToFloat32(tensor));
    }
    tensor.type = ElementType::FLOAT32;
  }
  return absl::OkStatus();
}

// MediaPipe's Convolution2DTransposeBias becomes TRANSPOSE_CONV.
void LowerMediapipe(Subgraph& graph) {
  struct {
    int32_t padding;  // 1 is SAME and 2 is VALID: one more than in the schema.
    int32_t stride_width;
    int32_t stride_height;
  } options{};
  for (Operator& op : graph.operators) {
    if (op.name() != "Convolution2DTransposeBias" || op.inputs.size() != 3 ||
        op.outputs.size() != 1 ||
        std::ranges::count(op.inputs, kNoTensor) > 0 ||
        op.custom_options.size() < sizeof(options)) {
      continue;
    }
    std::memcpy(&options, op.custom_options.data(), sizeof(options));
    const Tensor output = graph.tensors[op.outputs[0]];
    if (options.padding < 1 || options.padding > 2 || output.rank() != 4 ||
        !IsStatic(output, 1)) {
      continue;
    }
    const TensorId shape =
        AddInt32Constant(graph, output.name + "/shape", output.shape);
    Operator lowered = {
        .code = OpCode::TRANSPOSE_CONV,
        .inputs = {shape, op.inputs[1], op.inputs[0], op.inputs[2]},
        .outputs = op.outputs,
        .attributes = {.padding = static_cast<Padding>(options.padding - 1),
                       .stride_h = options.stride_height,
                       .stride_w = options.stride_width}};
    ReplaceOperator(graph, op, std::move(lowered));
  }
}

// The 8-bit weights of hybrid operators become float32.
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

}  // namespace

void PinFakeQuant(Subgraph& graph) {
  for (Operator& op : std::exchange(graph.operators, {})) {
    if (op.code != OpCode::FAKE_QUANT || op.attributes.num_bits != 8 ||
        !FakeQuantType(op).ok()) {
      graph.operators.push_back(std::move(op));
      continue;
    }
    const TensorId codes =
        AddTensor(graph, QuantizedLike(graph.tensors[op.outputs[0]],
                                       "/quantized", *FakeQuantType(op)));
    graph.operators.push_back({OpCode::QUANTIZE, op.inputs, {codes}});
    graph.operators.push_back({OpCode::DEQUANTIZE, {codes}, op.outputs});
  }
}

absl::Status MakeRunnable(Model& model) {
  for (Subgraph& graph : model.subgraphs) {
    QCAST_RETURN_IF_ERROR(ExpandConstants(graph));
    QCAST_RETURN_IF_ERROR(WidenBfloat16(graph));
    LowerMediapipe(graph);
    LowerStablehlo(graph);
  }
  LowerTensorLists(model);
  return absl::OkStatus();
}

absl::Status Normalize(Model& model) {
  for (Subgraph& graph : model.subgraphs) {
    QCAST_RETURN_IF_ERROR(ExpandHybridWeights(graph));
    PinFakeQuant(graph);
  }
  return absl::OkStatus();
}

}  // namespace qcast
