#include "kernels/gpu/specialize.h"

#include <algorithm>

#include "ir/control_flow.h"
#include "ir/op_description.h"
#include "kernels/dispatch.h"
#include "kernels/gpu/lowering.h"

namespace qcast::gpu {
namespace {

// An operator that breaks its rule stays on the CPU, which then says why.
bool FixShapes(const Operator& op, Specialized& result) {
  Subgraph& graph = result.graph;
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr) return false;
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    const TensorId id = op.inputs[i];
    if (id == kNoTensor || graph.tensors[id].is_constant()) continue;
    const Role role = description->role(i);
    if (role == Role::kParameter ||
        (role != Role::kState && !result.is_fixed[id])) {
      return false;
    }
  }
  const DeclaredNode node(graph, op);
  if (!InferShapes(*description, node).ok()) return false;
  for (int i = 0; i < std::ssize(op.outputs); ++i) {
    graph.tensors[op.outputs[i]].shape = node.output(i).shape;
    result.is_fixed[op.outputs[i]] = true;
  }
  return true;
}

// A composite's results have the shapes that its subgraph gives them.
void FixCompositeShapes(const Program& program, const Operator& op,
                        Specialized& result) {
  std::vector<Shape> shapes;
  for (const TensorId id : op.inputs) {
    if (!result.is_fixed[id]) return;
    shapes.push_back(result.graph.tensors[id].shape);
  }
  const auto callee = Specialize(program, CalledSubgraphs(op)[0], shapes);
  for (size_t i = 0; callee.ok() && i < op.outputs.size(); ++i) {
    const TensorId id = callee->graph.outputs[i];
    if (!callee->is_fixed[id]) continue;
    result.graph.tensors[op.outputs[i]].shape = callee->graph.tensors[id].shape;
    result.is_fixed[op.outputs[i]] = true;
  }
}

// Floats are left to be computed, since observers expect to see them.
bool FoldIntegers(const Operator& op, Subgraph& graph) {
  const auto is_known = [&](TensorId id) {
    return id == kNoTensor || graph.tensors[id].is_constant();
  };
  const auto is_float = [&](TensorId id) {
    return graph.tensors[id].is_float();
  };
  if ((op.code != OpCode::SHAPE && !std::ranges::all_of(op.inputs, is_known)) ||
      std::ranges::any_of(op.outputs, is_float)) {
    return false;
  }
  const auto values = Evaluate(graph, op);
  for (size_t i = 0; values.ok() && i < values->size(); ++i) {
    graph.tensors[op.outputs[i]].data = (*values)[i].data;
  }
  return values.ok();
}

}  // namespace

absl::StatusOr<Specialized> Specialize(const Program& program, int subgraph,
                                       const std::vector<Shape>& input_shapes) {
  const Subgraph& source = program.model().subgraphs[subgraph];
  const Program::Schedule& schedule = program.schedule(subgraph);
  Specialized result = {source};
  Subgraph& graph = result.graph;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    Tensor& input = graph.tensors[graph.inputs[i]];
    if (input.is_variable) return Unsupported("an input is a state");
    input.shape = input_shapes[i];
    input.data = {};
  }
  for (const Tensor& tensor : graph.tensors) {
    result.is_fixed.push_back(tensor.is_constant());
  }
  for (const TensorId id : graph.inputs) result.is_fixed[id] = true;
  if (!schedule.obstacle.ok()) graph.outputs.clear();
  for (const TensorId id : graph.outputs) {
    if (!result.is_fixed[id] && schedule.slots[id] == Program::kNoSlot) {
      return Unsupported("an output is a state");
    }
  }
  graph.operators.clear();
  for (const int index : schedule.operators) {
    const Operator& op = source.operators[index];
    if (op.code == OpCode::STABLEHLO_COMPOSITE) {
      FixCompositeShapes(program, op, result);
    }
    if (!FixShapes(op, result) || !FoldIntegers(op, graph)) {
      graph.operators.push_back(op);
    }
  }
  return result;
}

}  // namespace qcast::gpu
