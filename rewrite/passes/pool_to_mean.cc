#include "ir/geometry.h"
#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {

void PoolToMean(Subgraph& graph) {
  for (Operator& op : graph.operators) {
    if (op.code != OpCode::AVERAGE_POOL_2D || !IsPlainFloat(graph, op) ||
        op.has_activation()) {
      continue;
    }
    const Tensor& image = graph.tensors[op.inputs[0]];
    const auto window =
        MakeWindow(op.attributes, image.shape, op.attributes.filter_height,
                   op.attributes.filter_width);
    const auto is_whole = [](const WindowAxis& axis) {
      return axis.output == 1 && axis.Covered(0) == std::pair(0, axis.input);
    };
    if (!IsStatic(image, 1, 3) || !window.ok() || !is_whole(window->rows) ||
        !is_whole(window->columns)) {
      continue;
    }
    const TensorId axes = AddInt32Constant(
        graph, graph.tensors[op.outputs[0]].name + "/axes", {1, 2});
    ReplaceOperator(graph, op,
                    {.code = OpCode::MEAN,
                     .inputs = {op.inputs[0], axes},
                     .outputs = op.outputs,
                     .attributes = {.keep_dims = true}});
  }
}

}  // namespace qcast
