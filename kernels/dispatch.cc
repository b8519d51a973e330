#include "kernels/dispatch.h"

#include <algorithm>
#include <deque>

#include "ir/edit.h"
#include "ir/op_description.h"
#include "kernels/cpu/kernels.h"
#include "kernels/quantized.h"
#include "kernels/reference/integer/kernels.h"
#include "kernels/reference/kernels.h"

namespace qcast {
namespace {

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

}  // namespace

Kernel PrepareExactFloat(const Node& node, Workspace& workspace) {
  if (workspace.device == Device::kCpu) {
    if (Kernel kernel = cpu::Prepare(node, workspace)) return kernel;
  }
  return reference::FindKernel(node.op->code);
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
    if (Kernel kernel = cpu::PrepareWinograd(node, workspace)) return kernel;
  }
  if (is_float) return PrepareExactFloat(node, workspace);
  if (node.op->code == OpCode::CAST || MovesCodes(node, description)) {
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

absl::StatusOr<std::vector<Tensor>> Evaluate(const Subgraph& graph,
                                             const Operator& op,
                                             Device device) {
  QCAST_RETURN_IF_ERROR(CheckRunnable(graph, op));
  if (FindDescription(op.code)->is_random) {
    return Unsupported("its results differ from call to call");
  }
  DeclaredNode node(graph, op);
  QCAST_RETURN_IF_ERROR(InferShapes(*FindDescription(op.code), node));
  std::deque<Block> blocks;
  for (Operand* output : node.outputs) {
    output->data = blocks.emplace_back().Reserve(output->num_bytes());
  }
  ConstantCache constants;
  Workspace workspace = {device, constants};
  const cpu::ScopedKernelThread scope;
  QCAST_ASSIGN_OR_RETURN(const Kernel kernel, PrepareKernel(node, workspace));
  QCAST_RETURN_IF_ERROR(kernel(node));
  std::vector<Tensor> results;
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    results.push_back(node.outputs[i]->Copy(graph.tensors[op.outputs[i]].name));
  }
  return results;
}

}  // namespace qcast
