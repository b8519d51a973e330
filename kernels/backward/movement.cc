#include <deque>
#include <numeric>
#include <vector>

#include "base/status.h"
#include "ir/op_description.h"
#include "kernels/backward/rules.h"
#include "kernels/reference/kernels.h"

namespace qcast {

// The forward kernel moves the input's positions in place of its values, which
// shows where each result came from. So one rule serves all these operators.
absl::StatusOr<Array> MovementGradient(const Node& node, int input,
                                       const std::vector<Array>& gradients) {
  const OpDescription& description = *FindDescription(node.op->code);
  const Shape& shape = node.input(input).shape;
  if (description.keeps_order) return Array{shape, gradients[0].data};
  std::deque<Operand> operands;
  std::deque<std::vector<uint32_t>> positions;  // From one. Zero for none.
  const auto stand_in = [&](const Operand& operand) {
    Operand& copy = operands.emplace_back(operand);
    copy.data = positions.emplace_back(operand.size()).data();
    return &copy;
  };
  Node traced = {node.op, node.inputs};
  for (const Operand* output : node.outputs)
    traced.outputs.push_back(stand_in(*output));
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (!node.has_input(i) || !HoldsValues(description.role(i))) continue;
    traced.inputs[i] = stand_in(node.input(i));
    if (i == input)
      std::iota(positions.back().begin(), positions.back().end(), 1);
  }
  QCAST_RETURN_IF_ERROR(reference::FindKernel(node.op->code)(traced));
  Array result = Array::Zeros(shape);
  float* sums = result.as<float>();
  for (size_t output = 0; output < gradients.size(); ++output) {
    const std::span<const float> given = gradients[output].floats();
    for (size_t i = 0; i < given.size(); ++i) {
      if (const uint32_t from = positions[output][i])
        sums[from - 1] += given[i];
    }
  }
  return result;
}

}  // namespace qcast
