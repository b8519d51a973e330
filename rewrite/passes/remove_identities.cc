#include <algorithm>

#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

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
  if (input.type != output.type || input.quantization != output.quantization) {
    return kNoTensor;
  }
  const auto parameter = ConstantInts(graph, op.input(1));
  bool is_identity = false;
  switch (op.code) {
    case OpCode::ADD:
      return NeutralOperand(graph, op, 0);
    case OpCode::MUL:
      return NeutralOperand(graph, op, 1);
    case OpCode::CAST:
      is_identity = true;
      break;
    case OpCode::CONCATENATION:
      is_identity =
          op.inputs.size() == 1 && input.rank() > 0 && !op.has_activation();
      break;
    case OpCode::TRANSPOSE:
      is_identity = parameter && std::ranges::is_sorted(*parameter) &&
                    (parameter->empty() || parameter->front() == 0);
      break;
    case OpCode::PAD:
    case OpCode::PADV2:
      is_identity = parameter &&
                    std::ranges::count(*parameter, 0) == std::ssize(*parameter);
      break;
    case OpCode::RESHAPE:
      // A file that leaves shapes open gives them rank zero.
      is_identity = (parameter || op.input(1) == kNoTensor) &&
                    input.rank() > 0 && IsStatic(input) && IsStatic(output) &&
                    input.shape == output.shape;
      break;
    default:
      break;
  }
  return is_identity ? op.inputs[0] : kNoTensor;
}

}  // namespace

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

}  // namespace qcast
