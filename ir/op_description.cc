#include "ir/op_description.h"

#include <algorithm>

namespace qcast {

int OpDescription::IndexOf(Role role) const {
  const auto place = std::ranges::find(inputs, role);
  return place == inputs.end() ? -1 : static_cast<int>(place - inputs.begin());
}

const OpDescription* FindDescription(OpCode code) {
  const std::span<const OpDescription> all = AllDescriptions();
  const auto place =
      std::ranges::lower_bound(all, code, {}, &OpDescription::code);
  return place != all.end() && place->code == code ? &*place : nullptr;
}

std::vector<TensorId> InputsWithRole(const Operator& op, Role role) {
  std::vector<TensorId> ids;
  const OpDescription* description = FindDescription(op.code);
  for (int i = 0; description != nullptr && i < std::ssize(op.inputs); ++i) {
    if (op.inputs[i] != kNoTensor && description->role(i) == role) {
      ids.push_back(op.inputs[i]);
    }
  }
  return ids;
}

int WeightAxis(const Operator& op, int weights_rank) {
  if (op.code == OpCode::BATCH_MATMUL) {
    return weights_rank - (op.attributes.adj_y ? 2 : 1);
  }
  return FindDescription(op.code)->weight_axis;
}

absl::Status CheckOperands(const OpDescription& description,
                           const Operator& op) {
  const int count = static_cast<int>(op.inputs.size());
  const int roles = static_cast<int>(description.inputs.size());
  QCAST_REQUIRE(description.variadic || count <= roles, "it has ", count,
                " inputs, and takes at most ", roles);
  const int required = std::max(count, roles) - description.optional_inputs;
  for (int i = 0; i < required; ++i) {
    QCAST_REQUIRE(op.input(i) != kNoTensor, "input ", i, " is missing");
  }
  QCAST_REQUIRE(!op.outputs.empty(), "it has no output");
  return absl::OkStatus();
}

absl::Status InferShapes(const OpDescription& description, const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const auto shapes, description.shape_rule(node));
  QCAST_REQUIRE(shapes.size() == node.outputs.size(), "it has ",
                node.outputs.size(), " outputs, not ", shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    QCAST_ASSIGN_OR_RETURN(node.outputs[i]->shape, CheckedShape(shapes[i]));
  }
  return absl::OkStatus();
}

absl::StatusOr<UniformType> FixedOutputType(const OpDescription& description,
                                            const StorageType& storage) {
  if (storage.bits() == 16) {
    return UniformType::PerTensor(storage, 1.0 / 32768, 0);
  }
  return UniformType::PerTensor(storage, description.fixed_output.int8_scale,
                                description.fixed_output.int8_zero_point);
}

double LeastOutputScale(const OpDescription& description,
                        std::span<const double> operand_scales) {
  if (operand_scales.empty()) return 0;
  const double largest = std::ranges::max(operand_scales);
  // HARD_SWISH refuses a ratio of 128, and XNNPACK's products one of 256.
  switch (description.scale_floor) {
    case ScaleFloor::kLargestInput:
      return largest / 127;
    case ScaleFloor::kProduct:
      return operand_scales.front() * operand_scales.back() / 255;
    case ScaleFloor::kSquare:
      return largest * largest / 255;
    case ScaleFloor::kNone:
      break;
  }
  return 0;
}

}  // namespace qcast
