#include <cstring>

#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {

void LowerMediapipe(Subgraph& graph) {
  struct {
    int32_t padding;  // 1 is SAME and 2 is VALID: one more than in the schema.
    int32_t stride_width;
    int32_t stride_height;
  } options{};
  for (Operator& op : graph.operators) {
    if (op.name() != "Convolution2DTransposeBias" || op.inputs.size() != 3 ||
        op.outputs.size() != 1 ||
        std::ranges::count(op.inputs, kNoTensor) > 0 ||
        op.custom_options.size() < sizeof(options)) {
      continue;
    }
    std::memcpy(&options, op.custom_options.data(), sizeof(options));
    const Tensor output = graph.tensors[op.outputs[0]];
    if (options.padding < 1 || options.padding > 2 || output.rank() != 4 ||
        !IsStatic(output, 1)) {
      continue;
    }
    const TensorId shape =
        AddInt32Constant(graph, output.name + "/shape", output.shape);
    Operator lowered = {
        .code = OpCode::TRANSPOSE_CONV,
        .inputs = {shape, op.inputs[1], op.inputs[0], op.inputs[2]},
        .outputs = op.outputs,
        .attributes = {.padding = static_cast<Padding>(options.padding - 1),
                       .stride_h = options.stride_height,
                       .stride_w = options.stride_width}};
    ReplaceOperator(graph, op, std::move(lowered));
  }
}

}  // namespace qcast
