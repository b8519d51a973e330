#include "kernels/reference/integer/kernels.h"

#include "ir/op_description.h"
#include "kernels/reference/integer/codes.h"

namespace qcast::integer {
namespace {

using enum OpCode;
using Preparer = Prepared (*)(const Node&, Runtime);

// Null for the operators that only move or rank codes.
Preparer ForActivations(OpCode code) {
  // clang-format off
  switch (code) {
    case CONV_2D: case DEPTHWISE_CONV_2D: case TRANSPOSE_CONV:
    case FULLY_CONNECTED: case BATCH_MATMUL:
      return PrepareProduct;
    case LSTM: case UNIDIRECTIONAL_SEQUENCE_LSTM:
      return PrepareLstm;
    case SVDF:
      return PrepareSvdf;
    case ADD: case SUB: case MUL: case DIV: case SQUARED_DIFFERENCE:
    case MAXIMUM: case MINIMUM: case PRELU:
      return PrepareBinary;
    case QUANTIZE: case RELU: case RELU6: case RELU_N1_TO_1: case RELU_0_TO_1:
    case LEAKY_RELU: case HARD_SWISH: case GELU: case ELU: case LOGISTIC:
    case TANH: case ABS: case EXP: case LOG: case SQRT: case RSQRT:
      return PrepareUnary;
    case AVERAGE_POOL_2D: case MAX_POOL_2D:
      return PreparePool;
    case RESIZE_BILINEAR:
      return PrepareResize;
    case MEAN: case SUM:
      return PrepareSum;
    case REDUCE_PROD:
      return PrepareReduceProduct;
    case L2_NORMALIZATION:
      return PrepareL2Normalization;
    case SOFTMAX: case LOG_SOFTMAX:
      return PrepareSoftmax;
    case CONCATENATION:
      return PrepareConcatenation;
    default:
      return nullptr;
  }
  // clang-format on
}

// Whether all data are activations, and of the output's type where the kernel
// passes codes on without a look at their scales.
bool ReadsActivations(const Node& node, const OpDescription& description) {
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (!node.has_input(i) || description.role(i) != Role::kData) continue;
    if (!IsActivation(node.input(i)) ||
        (description.shares_scale() &&
         node.input(i).type != node.output().type)) {
      return false;
    }
  }
  return true;
}

}  // namespace

Prepared Prepare(const Node& node, Runtime runtime) {
  const OpDescription& description = *FindDescription(node.op->code);
  // LiteRT has no reference kernel for blocks.
  if (std::ranges::any_of(node.inputs, [](const Operand* input) {
        return input != nullptr && input->quantization != nullptr &&
               input->quantization->block_size() > 0;
      })) {
    return Kernel();
  }
  const bool reads_activations = ReadsActivations(node, description);
  if (reads_activations && IsActivation(node.output())) {
    const Preparer prepare = ForActivations(node.op->code);
    return prepare != nullptr ? prepare(node, runtime) : Kernel();
  }
  if (reads_activations && node.output().type == ElementType::BOOL) {
    return PrepareComparison(node, runtime);
  }
  if (node.op->code == QUANTIZE) return PrepareQuantize(node, runtime);
  return description.has_weights() ? PrepareHybrid(node, runtime) : Kernel();
}

}  // namespace qcast::integer
