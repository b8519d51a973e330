#include <algorithm>

#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/geometry.h"
#include "ir/op_description.h"
#include "rewrite/casts.h"

namespace qcast {
namespace {

// There is one for each fused activation that is a clamp.
OpCode OperatorThatClampsTo(const Range& range) {
  const auto fits = [&](const OpDescription& description) {
    return description.only_clamps && description.responsive_range == range;
  };
  return std::ranges::find_if(AllDescriptions(), fits)->code;
}

class Lowerer {
 public:
  explicit Lowerer(Subgraph& graph) : graph_(graph) {}

  void Run() {
    for (Operator& op : std::exchange(graph_.operators, {})) {
      if (op.code == OpCode::DEQUANTIZE && op.is_volatile && HasBlocks(op, 0)) {
        Dequantize(op);
      } else if (op.precision == Precision::kHybrid && HasBlocks(op, 1) &&
                 op.has_activation()) {
        SplitActivation(std::move(op));
      } else {
        graph_.operators.push_back(std::move(op));
      }
    }
  }

 private:
  bool HasBlocks(const Operator& op, int input) const {
    return op.input(input) != kNoTensor &&
           graph_.tensors[op.inputs[input]].has_blocks();
  }

  TensorId Emit(Operator op, const std::string& name, const Shape& shape) {
    op.outputs = {AddTensor(graph_, {.name = name, .shape = shape})};
    return graph_.operators.emplace_back(std::move(op)).outputs[0];
  }

  TensorId EmitValuesOf(Tensor constant) {
    const std::string name = constant.name + "/dequantized";
    const Shape shape = constant.shape;
    return Emit({.code = OpCode::DEQUANTIZE,
                 .inputs = {AddTensor(graph_, std::move(constant))}},
                name, shape);
  }

  // The codes, a block to a row, times a column of scales.
  void Dequantize(const Operator& op) {
    Tensor codes = graph_.tensors[op.inputs[0]];
    Tensor scales = BlockScalesOf(codes);
    const Shape matrix = codes.shape;
    const auto blocks = static_cast<int>(scales.num_elements());
    scales.shape = {blocks, 1};
    codes.shape = {blocks, codes.quantization->block_size()};
    codes.shape_signature.clear();
    codes.quantization =
        *UniformType::PerTensor(codes.quantization->storage(), 1, 0);
    const TensorId product =
        Emit({.code = OpCode::MUL,
              .inputs = {EmitValuesOf(codes), EmitValuesOf(scales)}},
             codes.name + "/blocks", codes.shape);
    const TensorId shape = AddInt32Constant(graph_, codes.name + "/shape",
                                            {matrix.begin(), matrix.end()});
    graph_.operators.push_back({.code = OpCode::RESHAPE,
                                .inputs = {product, shape},
                                .outputs = op.outputs});
  }

  void SplitActivation(Operator op) {
    const OpCode code = OperatorThatClampsTo(*FusedClamp(op.attributes));
    const TensorId result = op.outputs[0];
    const TensorId sums =
        AddTensor(graph_, ActivationLike(graph_.tensors[result], "/sums"));
    op.outputs[0] = sums;
    op.attributes.activation = Activation::NONE;
    graph_.operators.push_back(std::move(op));
    graph_.operators.push_back(
        {.code = code, .inputs = {sums}, .outputs = {result}});
  }

  Subgraph& graph_;
};

}  // namespace

void LowerBlocks(Subgraph& graph) { Lowerer(graph).Run(); }

}  // namespace qcast
