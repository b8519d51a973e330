#include <algorithm>

#include "kernels/executor.h"
#include "rewrite/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

absl::Status SetInputShape(Tensor& input, const Shape& shape) {
  const Shape& declared =
      input.shape_signature.empty() ? input.shape : input.shape_signature;
  QCAST_REQUIRE(std::ranges::equal(shape, declared,
                                   [](int size, int wanted) {
                                     return size > 0 &&
                                            (wanted < 0 || size == wanted);
                                   }),
                "input '", input.name, "' has the shape ", ToString(declared),
                ", which cannot become ", ToString(shape),
                ". Change only the sizes shown as -1.");
  QCAST_ASSIGN_OR_RETURN(input.shape,
                         CheckedShape({shape.begin(), shape.end()}));
  return absl::OkStatus();
}

}  // namespace

// One run on zeros finds every shape, however the graph computes it.
absl::Status FixShapes(Model& model, int subgraph,
                       const std::vector<Shape>& input_shapes) {
  Subgraph& graph = model.subgraphs[subgraph];
  std::vector<Tensor> zeros;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    Tensor& input = graph.tensors[graph.inputs[i]];
    if (!input_shapes[i].empty()) {
      QCAST_RETURN_IF_ERROR(SetInputShape(input, input_shapes[i]));
    }
    zeros.emplace_back(input).data =
        Buffer::Own(std::vector<char>(input.num_bytes()));
  }
  const Program program(model, Device::kCpu);
  QCAST_RETURN_IF_ERROR(program.schedule(subgraph).obstacle);
  const Uses uses(graph);
  const Observer record = [&](int where, TensorId id, const Operand& operand) {
    Tensor& tensor = graph.tensors[id];
    const int producer = where == subgraph ? uses.producer(id) : Uses::kNone;
    if (where != subgraph || (producer == Uses::kNone &&
                              std::ranges::count(graph.inputs, id) == 0)) {
      return;
    }
    tensor.shape = operand.shape;
    tensor.shape_signature.clear();
    if (producer != Uses::kNone &&
        graph.operators[producer].code == OpCode::SHAPE &&
        !uses.is_output(id)) {
      tensor = operand.Copy(tensor.name);
    }
  };
  QCAST_RETURN_IF_ERROR(
      Executor(program).Run(subgraph, zeros, record).status());
  std::erase_if(graph.operators, [&](const Operator& op) {
    return op.code == OpCode::SHAPE &&
           graph.tensors[op.outputs[0]].is_constant();
  });
  return absl::OkStatus();
}

}  // namespace qcast
