#include "formats/tflite/versions.h"

#include <algorithm>

#include "ir/op_description.h"

namespace qcast {
namespace {

bool IsPerAxis(const Tensor& tensor) {
  return tensor.has_blocks() ||
         (tensor.quantization && tensor.quantization->axis());
}

int VersionForPrecision(const Subgraph& graph, const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr) return 1;
  const Versions& versions = description->versions;
  if (op.precision == Precision::kHybrid) {
    const bool per_axis = std::ranges::any_of(op.inputs, [&](TensorId id) {
      return id != kNoTensor && IsPerAxis(graph.tensors[id]);
    });
    return per_axis ? versions.hybrid_per_axis : versions.hybrid;
  }
  if (op.precision != Precision::kInteger) return 1;
  const int data = description->IndexOf(Role::kData);
  const TensorId typical = data >= 0 ? op.inputs[data] : op.outputs[0];
  return graph.tensors[typical].type == ElementType::INT16 ? versions.int16
                                                           : versions.int8;
}

int VersionForWeights(const Subgraph& graph, const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr || op.precision == Precision::kAsGiven) return 1;
  const TensorId weights = op.input(description->IndexOf(Role::kWeights));
  if (weights == kNoTensor) return 1;
  const Versions& versions = description->versions;
  switch (BitWidth(graph.tensors[weights].type)) {
    case 2:
      return versions.int2;
    case 4:
      return graph.tensors[op.inputs[0]].type == ElementType::INT16
                 ? std::max(versions.int4, versions.int4_with_int16)
                 : versions.int4;
    default:
      return 1;
  }
}

int VersionForOptions(const Subgraph& graph, const Operator& op) {
  const auto input = [&](int index) -> const Tensor& {
    return graph.tensors[op.inputs[index]];
  };
  const auto output = [&]() -> const Tensor& {
    return graph.tensors[op.outputs[0]];
  };
  const Attributes& attributes = op.attributes;
  switch (op.code) {
    case OpCode::CONV_2D:  // Grouped.
      return input(0).rank() == 4 && input(1).rank() == 4 &&
                     input(0).shape[3] > input(1).shape[3]
                 ? 6
                 : 1;
    case OpCode::DEPTHWISE_CONV_2D:
      return attributes.dilation_h_factor *
                         int64_t{attributes.dilation_w_factor} >
                     1
                 ? 2
                 : 1;
    case OpCode::TRANSPOSE_CONV:
      return op.has_activation() ? 4 : op.input(3) != kNoTensor ? 3 : 1;
    case OpCode::FULLY_CONNECTED:
      return op.inputs.size() == 2 ? 6 : attributes.keep_num_dims ? 5 : 1;
    case OpCode::BROADCAST_TO:
      return 2;
    case OpCode::MUL:
      return op.precision == Precision::kInteger &&
                     input(0).quantization->scale() *
                             input(1).quantization->scale() >=
                         output().quantization->scale()
                 ? 3
                 : 1;
    case OpCode::QUANTIZE:
      return RequiredCastVersion(op.code, output().type, IsPerAxis(output()));
    case OpCode::DEQUANTIZE:
      return RequiredCastVersion(op.code, input(0).type, IsPerAxis(input(0)));
    default:
      return 1;
  }
}

}  // namespace

int RequiredCastVersion(OpCode code, ElementType type, bool per_axis) {
  if (code == OpCode::QUANTIZE) {
    return per_axis ? 3 : type == ElementType::INT16 ? 2 : 1;
  }
  if (type == ElementType::INT4) return 6;
  if (type == ElementType::INT2) return 7;
  if (per_axis) return 5;
  return BitWidth(type) == 16 ? 3 : type == ElementType::INT8 ? 2 : 1;
}

int RequiredVersion(const Subgraph& graph, const Operator& op) {
  return std::max({VersionForPrecision(graph, op), VersionForWeights(graph, op),
                   VersionForOptions(graph, op)});
}

}  // namespace qcast
