#include "kernels/dispatch.h"

#include <algorithm>
#include <deque>

#include "kernels/cpu/kernels.h"
#include "kernels/quantized.h"
#include "kernels/reference/integer/kernels.h"
#include "kernels/reference/kernels.h"
#include "model/convert.h"
#include "model/edit.h"
#include "model/geometry.h"
#include "model/op_description.h"

namespace qcast {
namespace {

// The type that kernels compute a tensor in.
ElementType ComputedType(const Tensor& tensor) {
  return tensor.quantization ? ElementType::FLOAT32 : tensor.type;
}

absl::Status CheckStorage(const Subgraph& graph, TensorId id) {
  const Tensor& tensor = graph.tensors[id];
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
  return description.role(index) == Role::kBias && !input.is_sparse() &&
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
    QCAST_RETURN_IF_ERROR(CheckStorage(graph, op.inputs[i]));
    if (!HoldsValues(description.role(i)) && input.quantization) {
      return Unsupported("its parameters are quantized");
    }
    if (description.role(i) == Role::kState && input.is_constant()) {
      return Unsupported("its state is a constant");
    }
    if (HoldsValues(description.role(i))) types.push_back(ComputedType(input));
  }
  for (const TensorId id : op.outputs) {
    QCAST_RETURN_IF_ERROR(CheckStorage(graph, id));
    // TOPK_V2's second output holds indices.
    const bool holds_data = id == op.outputs[0] || !description.ranks_input;
    if (description.data_types != DataTypes::kOwnOutput && holds_data) {
      types.push_back(ComputedType(graph.tensors[id]));
    }
  }
  const bool clamps = op.options.Int("fused_activation_function") != 0;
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
    return FusedClamp(op.options).status();
  }
  return absl::OkStatus();
}

// Whether the operator hands on its inputs' codes as they are. LiteRT does so
// even if their scales differ, except in an 8-bit CONCATENATION.
bool MovesCodes(const Node& node, const OpDescription& description) {
  const Operand& output = node.output();
  const OpCode code = node.op->code;
  if (output.quantization == nullptr || output.quantization->axis() ||
      !description.shares_scale() ||
      description.data_types != DataTypes::kAny || code == OpCode::MAXIMUM ||
      code == OpCode::MINIMUM) {
    return false;
  }
  const bool rescales =
      code == OpCode::CONCATENATION && ByteWidth(output.type) == 1;
  const auto fits = [&](const Operand* operand) {
    const UniformType* type = operand->quantization;
    return operand->type == output.type && type != nullptr && !type->axis() &&
           (!rescales || type->StoresSameAs(*output.quantization));
  };
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.has_input(i) && HoldsValues(description.role(i)) &&
        !fits(node.inputs[i])) {
      return false;
    }
  }
  return description.ranks_input || std::ranges::all_of(node.outputs, fits);
}

// An operator on its tensors as they are declared, with its outputs' shapes.
struct DeclaredNode {
  absl::Status Make(const Subgraph& graph, const Operator& op) {
    QCAST_RETURN_IF_ERROR(CheckRunnable(graph, op));
    node.op = &op;
    const auto add = [&](TensorId id) {
      return &operands.emplace_back(Operand::Of(graph.tensors[id]));
    };
    for (const TensorId id : op.inputs) {
      node.inputs.push_back(id == kNoTensor ? nullptr : add(id));
    }
    for (const TensorId id : op.outputs) node.outputs.push_back(add(id));
    return InferShapes(*FindDescription(op.code), node);
  }

  std::deque<Operand> operands;
  Node node;
};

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

absl::StatusOr<Kernel> PrepareKernel(const Node& node, Workspace& workspace) {
  if (std::ranges::all_of(node.outputs, [](const Operand* output) {
        return output->size() == 0;
      })) {
    return [](const Node&) { return absl::OkStatus(); };
  }
  const auto is_quantized = [](const Operand* operand) {
    return operand != nullptr && operand->quantization != nullptr;
  };
  for (const auto& operands :
       {node.inputs, std::vector<const Operand*>(node.outputs.begin(),
                                                 node.outputs.end())}) {
    for (const Operand* operand : operands) {
      const auto axis =
          is_quantized(operand) ? operand->quantization->axis() : std::nullopt;
      QCAST_REQUIRE(!axis || (*axis < operand->rank() &&
                              operand->shape[*axis] ==
                                  std::ssize(operand->quantization->scales())),
                    "its scales do not fit the shape ",
                    ToString(operand->shape));
    }
  }
  const OpDescription& description = *FindDescription(node.op->code);
  const bool is_float = std::ranges::none_of(node.inputs, is_quantized) &&
                        std::ranges::none_of(node.outputs, is_quantized);
  if (is_float && workspace.device == Device::kCpu) {
    if (Kernel kernel = cpu::Prepare(node, workspace)) return kernel;
  }
  if (is_float || node.op->code == OpCode::CAST ||
      MovesCodes(node, description)) {
    return reference::FindKernel(node.op->code);
  }
  if (workspace.device == Device::kReference || !IsNearFloat(node)) {
    QCAST_ASSIGN_OR_RETURN(Kernel kernel,
                           integer::Prepare(node, workspace.runtime));
    if (kernel) return kernel;
  }
  if (IsCast(*node.op)) return reference::FindKernel(node.op->code);
  const int data = description.IndexOf(Role::kData);
  const int weights = description.IndexOf(Role::kWeights);
  const bool is_hybrid =
      data >= 0 && node.has_input(weights) &&
      std::ranges::count_if(node.inputs, is_quantized) == 1 &&
      is_quantized(node.inputs[weights]) && !is_quantized(node.outputs[0]);
  return is_hybrid ? PrepareHybrid(node, workspace)
                   : PrepareThroughFloat(node, workspace);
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
  DeclaredNode declared;
  QCAST_RETURN_IF_ERROR(declared.Make(graph, op));
  std::vector<Shape> shapes;
  for (const Operand* output : declared.node.outputs) {
    shapes.push_back(output->shape);
  }
  return shapes;
}

absl::StatusOr<std::vector<Tensor>> Evaluate(const Subgraph& graph,
                                             const Operator& op) {
  DeclaredNode declared;
  QCAST_RETURN_IF_ERROR(declared.Make(graph, op));
  const Node& node = declared.node;
  std::deque<Block> blocks;
  for (Operand* output : node.outputs) {
    output->data = blocks.emplace_back().Reserve(output->num_bytes());
  }
  ConstantCache constants;
  Workspace workspace = {Device::kReference, constants};
  QCAST_ASSIGN_OR_RETURN(const Kernel kernel, PrepareKernel(node, workspace));
  QCAST_RETURN_IF_ERROR(kernel(node));
  std::vector<Tensor> results;
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    results.push_back(node.outputs[i]->Copy(graph.tensors[op.outputs[i]].name));
  }
  return results;
}

}  // namespace qcast
