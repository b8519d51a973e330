#include "ir/match.h"
#include "ir/recurrent.h"
#include "rewrite/passes.h"

namespace qcast {

void CompleteOperands(Subgraph& graph) {
  for (Operator& op : graph.operators) {
    if (!IsPlainFloat(graph, op)) continue;
    const OpDescription& description = *FindDescription(op.code);
    const std::string name = graph.tensors[op.outputs[0]].name;
    if (description.scale_rule == ScaleRule::kLstm &&
        op.intermediates.empty()) {
      for (const char* part : {"/input_gate", "/forget_gate", "/cell_gate",
                               "/output_gate", "/hidden"}) {
        op.intermediates.push_back(
            AddTensor(graph, {.name = name + part, .shape = {0}}));
      }
    }
    const int bias = description.IndexOf(Role::kBias);
    // PyTorch's converter leaves a bias in the shape that it was added in.
    if (IsFloatConstant(graph, op.input(bias)) &&
        graph.tensors[op.inputs[bias]].rank() != 1) {
      Tensor flat = graph.tensors[op.inputs[bias]];
      flat.shape = {static_cast<int>(flat.num_elements())};
      flat.shape_signature.clear();
      op.inputs[bias] = AddTensor(graph, std::move(flat));
    }
    if (!description.needs_bias || op.input(bias) != kNoTensor) continue;
    const Shape& filter = graph.tensors[op.inputs[1]].shape;
    if (filter.size() != 4) continue;
    const int channels = filter[description.weight_axis];
    op.inputs.resize(bias + 1);
    op.inputs[bias] = AddTensor(
        graph, MakeConstant(name + "/bias", ElementType::FLOAT32, {channels},
                            std::vector<float>(channels)));
  }
}

}  // namespace qcast
