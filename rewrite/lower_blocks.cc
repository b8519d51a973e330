#include <algorithm>

#include "ir/convert.h"
#include "ir/edit.h"
#include "rewrite/casts.h"
#include "rewrite/clamps.h"

namespace qcast {
namespace {

TensorId Emit(Subgraph& graph, OpCode code, std::vector<TensorId> inputs,
              const Tensor& like, const char* suffix) {
  const TensorId result =
      AddTensor(graph, {.name = like.name + suffix, .shape = like.shape});
  graph.operators.push_back({code, std::move(inputs), {result}});
  return result;
}

// The codes, a block to a row, times a column of scales.
void Dequantize(Subgraph& graph, const Operator& op) {
  Tensor codes = graph.tensors[op.inputs[0]];
  Tensor scales = BlockScalesOf(codes);
  const Shape matrix = codes.shape;
  const auto blocks = static_cast<int>(scales.num_elements());
  scales.shape = {blocks, 1};
  codes.shape = {blocks, codes.quantization->block_size()};
  codes.shape_signature.clear();
  codes.quantization =
      *UniformType::PerTensor(codes.quantization->storage(), 1, 0);
  const auto values_of = [&](const Tensor& constant) {
    return Emit(graph, OpCode::DEQUANTIZE, {AddTensor(graph, constant)},
                constant, "/dequantized");
  };
  const TensorId product =
      Emit(graph, OpCode::MUL, {values_of(codes), values_of(scales)}, codes,
           "/blocks");
  const TensorId shape = AddInt32Constant(graph, codes.name + "/shape", matrix);
  graph.operators.push_back({OpCode::RESHAPE, {product, shape}, op.outputs});
}

}  // namespace

void LowerBlocks(Subgraph& graph) {
  const auto has_blocks = [&](TensorId id) {
    return id != kNoTensor && graph.tensors[id].has_blocks();
  };
  for (Operator& op : std::exchange(graph.operators, {})) {
    if (op.code == OpCode::DEQUANTIZE && op.is_volatile &&
        has_blocks(op.input(0))) {
      Dequantize(graph, op);
    } else if (op.precision == Precision::kHybrid && has_blocks(op.input(1)) &&
               op.has_activation()) {
      std::ranges::move(SplitActivation(graph, std::move(op)),
                        std::back_inserter(graph.operators));
    } else {
      graph.operators.push_back(std::move(op));
    }
  }
}

}  // namespace qcast
