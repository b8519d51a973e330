#include "ir/runnable.h"

#include <algorithm>

#include "ir/convert.h"
#include "ir/geometry.h"
#include "ir/op_description.h"

namespace qcast {
namespace {

// The type that kernels compute a tensor in.
ElementType ComputedType(const Tensor& tensor) {
  return tensor.quantization ? ElementType::FLOAT32 : tensor.type;
}

absl::Status CheckStorage(const Subgraph& graph, TensorId id,
                          bool may_be_complex = false) {
  const Tensor& tensor = graph.tensors[id];
  if (may_be_complex && tensor.type == ElementType::COMPLEX64 &&
      !tensor.is_sparse) {
    return absl::OkStatus();
  }
  // Only constants are unpacked, and an input is none even if it has values.
  const bool stays_packed =
      BitWidth(tensor.type) < 8 &&
      (!tensor.is_constant() || std::ranges::count(graph.inputs, id) > 0);
  const bool is_readable = tensor.quantization
                               ? !stays_packed
                               : VisitElementType(tensor.type, [](auto) {});
  if (!is_readable || !HasRealValues(tensor)) {
    return Unsupported("qcast cannot compute with '", tensor.name, "' (",
                       ToString(tensor.type), ")");
  }
  return absl::OkStatus();
}

// Integer layers add their bias as it is, so it needs no valid scale.
bool IsPlainBias(const Subgraph& graph, const Operator& op, int index,
                 const OpDescription& description) {
  const Tensor& input = graph.tensors[op.inputs[index]];
  return description.role(index) == Role::kBias && !input.is_sparse &&
         (input.type == ElementType::INT32 ||
          input.type == ElementType::INT64) &&
         graph.tensors[op.outputs[0]].quantization;
}

absl::Status CheckTypes(const Subgraph& graph, const Operator& op,
                        const OpDescription& description) {
  std::vector<ElementType> types;
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    if (op.inputs[i] == kNoTensor || IsPlainBias(graph, op, i, description)) {
      continue;
    }
    const Tensor& input = graph.tensors[op.inputs[i]];
    QCAST_RETURN_IF_ERROR(CheckStorage(
        graph, op.inputs[i],
        description.takes_complex && HoldsValues(description.role(i))));
    if (!HoldsValues(description.role(i)) && input.quantization) {
      return Unsupported("its parameters are quantized");
    }
    if (description.role(i) == Role::kState && input.is_constant()) {
      return Unsupported("its state is a constant");
    }
    if (HoldsValues(description.role(i))) types.push_back(ComputedType(input));
  }
  for (const TensorId id : op.outputs) {
    QCAST_RETURN_IF_ERROR(CheckStorage(graph, id, description.takes_complex));
    // TOPK_V2's second output holds indices.
    const bool holds_data = id == op.outputs[0] || !description.ranks_input;
    if (description.data_types != DataTypes::kOwnOutput && holds_data) {
      types.push_back(ComputedType(graph.tensors[id]));
    }
  }
  const bool clamps = op.has_activation();
  for (const ElementType type : types) {
    const bool needs_float = description.data_types == DataTypes::kFloat;
    if (type != (needs_float ? ElementType::FLOAT32 : types[0])) {
      return Unsupported("qcast does not compute it in ", ToString(type));
    }
  }
  if (clamps && description.IndexOf(Role::kState) < 0) {
    if (op.code == OpCode::CONCATENATION ||
        op.code == OpCode::L2_NORMALIZATION) {
      return Unsupported("it has a fused activation");
    }
    return FusedClamp(op.attributes).status();
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckRunnable(const Subgraph& graph, const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr) return Unsupported("qcast has no kernel for it");
  if (!IsCast(op)) return CheckTypes(graph, op, *description);
  const Tensor& output = graph.tensors[op.outputs[0]];
  QCAST_RETURN_IF_ERROR(CheckStorage(graph, op.outputs[0]));
  if (ComputedType(output) != ElementType::FLOAT32 ||
      !HasRealValues(graph.tensors[op.inputs[0]])) {
    return Unsupported("qcast cannot read its quantization parameters");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Shape>> OutputShapes(const Subgraph& graph,
                                                const Operator& op) {
  if (const OpDescription* description = FindDescription(op.code)) {
    QCAST_RETURN_IF_ERROR(CheckOperands(*description, op));
  }
  for (const TensorId id : InputsWithRole(op, Role::kParameter)) {
    if (!graph.tensors[id].is_dense_constant()) {
      return Unsupported("its shape is known only at run time");
    }
  }
  QCAST_RETURN_IF_ERROR(CheckRunnable(graph, op));
  DeclaredNode node(graph, op);
  QCAST_RETURN_IF_ERROR(InferShapes(*FindDescription(op.code), node));
  std::vector<Shape> shapes;
  for (const Operand* output : node.outputs) {
    shapes.push_back(output->shape);
  }
  return shapes;
}

}  // namespace qcast
