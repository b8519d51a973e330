// The passes that remove operators which need not run.

#include <algorithm>

#include "ir/control_flow.h"
#include "ir/edit.h"
#include "ir/match.h"
#include "ir/op_description.h"
#include "ir/walk.h"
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

// Adding zeros or multiplying by ones, without broadcasting the other operand.
TensorId NeutralOperand(const Subgraph& graph, const Operator& op,
                        float neutral) {
  const auto match = MatchConstantOperand(graph, op);
  if (!match || op.has_activation()) return kNoTensor;
  const Tensor& constant = graph.tensors[match->constant];
  const Tensor& computed = graph.tensors[match->computed];
  const bool keeps_shape =
      constant.num_elements() == 1
          ? constant.rank() <= computed.rank()
          : IsStatic(computed) && constant.shape == computed.shape;
  const bool is_neutral =
      std::ranges::count(constant.values<float>(), neutral) ==
      constant.num_elements();
  return keeps_shape && is_neutral ? match->computed : kNoTensor;
}

// The input that the operator returns unchanged, if there is one.
TensorId Unchanged(const Subgraph& graph, const Operator& op) {
  if (FindDescription(op.code) == nullptr) return kNoTensor;
  const Tensor& input = graph.tensors[op.inputs[0]];
  const Tensor& output = graph.tensors[op.outputs[0]];
  if (op.code == OpCode::SELECT_V2 && input.is_dense_constant() &&
      input.type == ElementType::BOOL && input.num_elements() == 1) {
    const TensorId id = op.inputs[input.values<uint8_t>()[0] != 0 ? 1 : 2];
    const Tensor& chosen = graph.tensors[id];
    const bool is_whole = output.rank() > 0 && !chosen.is_constant() &&
                          chosen.open_shape() == output.open_shape() &&
                          chosen.type == output.type && !chosen.quantization;
    return is_whole ? id : kNoTensor;
  }
  if (input.type != output.type || input.quantization != output.quantization) {
    return kNoTensor;
  }
  const auto parameter = ConstantInts(graph, op.input(1));
  const auto input_if = [&](bool is_identity) {
    return is_identity ? op.inputs[0] : kNoTensor;
  };
  switch (op.code) {
    case OpCode::ADD:
      return NeutralOperand(graph, op, 0);
    case OpCode::MUL:
      return NeutralOperand(graph, op, 1);
    case OpCode::CAST:
      return op.inputs[0];
    case OpCode::CONCATENATION:
      return input_if(op.inputs.size() == 1 && input.rank() > 0 &&
                      !op.has_activation());
    case OpCode::TRANSPOSE:
      return input_if(parameter && std::ranges::is_sorted(*parameter) &&
                      (parameter->empty() || parameter->front() == 0));
    case OpCode::PAD:
    case OpCode::PADV2:
      return input_if(parameter && std::ranges::count(*parameter, 0) ==
                                       std::ssize(*parameter));
    case OpCode::RESHAPE:
      // A file that leaves shapes open gives them rank zero.
      return input_if((parameter || op.input(1) == kNoTensor) &&
                      input.rank() > 0 && IsStatic(input) && IsStatic(output) &&
                      input.shape == output.shape);
    default:
      return kNoTensor;
  }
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

void RemoveIdentities(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<TensorId> replacements = IdentityMap(graph);
  for (const Operator& op : graph.operators) {
    const TensorId source = Unchanged(graph, op);
    // An output keeps its name, and a variable may change before it is read.
    if (source == kNoTensor || uses.is_output(op.outputs[0]) ||
        graph.tensors[source].is_variable) {
      continue;
    }
    replacements[op.outputs[0]] = source;
  }
  ReplaceUses(graph, replacements);
  RemoveDeadCode(graph);
}

void RemoveLoopCopies(Model& model) {
  const std::vector<int> callers = CountCallers(model);
  std::vector<int> bodies;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) {
      const int body = op.attributes.body_subgraph_index;
      if (op.code == OpCode::WHILE && op.precision == Precision::kInteger &&
          callers[body] == 1) {
        bodies.push_back(body);
      }
    }
  }
  for (const int index : bodies) {
    Subgraph& body = model.subgraphs[index];
    const Uses uses(body);
    for (size_t i = 0; i < body.outputs.size(); ++i) {
      // Both ends of a loop's value have one type.
      const Operator* copy =
          Producer(body, uses, body.outputs[i], OpCode::QUANTIZE);
      if (copy != nullptr && copy->inputs[0] == body.inputs[i]) {
        body.outputs[i] = body.inputs[i];
      }
    }
    RemoveDeadCode(body);
  }
}

void RemoveDeadCode(Subgraph& graph) {
  std::vector<bool> is_needed(graph.tensors.size());
  Mark(graph.outputs, is_needed);
  std::vector<bool> erase(graph.operators.size());
  for (size_t index = erase.size(); index-- > 0;) {
    const Operator& op = graph.operators[index];
    // An operator that qcast does not know may have effects, as may state.
    erase[index] = FindDescription(op.code) != nullptr &&
                   InputsWithRole(op, Role::kState).empty() &&
                   std::ranges::none_of(op.outputs, [&](TensorId id) {
                     return is_needed[id] || graph.tensors[id].is_variable;
                   });
    if (!erase[index]) Mark(op.inputs, is_needed);
  }
  EraseOperators(graph, erase);
}

}  // namespace qcast
