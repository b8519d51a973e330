#include <algorithm>

#include "base/status.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "rewrite/casts.h"
#include "rewrite/chunks.h"

namespace qcast {

absl::StatusOr<Tensor> ConstantQuantizer::operator()(const Tensor& constant,
                                                     const UniformType& type) {
  std::vector<Tensor>& known = made_[ConstantKey(constant)];
  auto same = std::ranges::find(known, type, &Tensor::quantization);
  if (same == known.end()) {
    QCAST_ASSIGN_OR_RETURN(Tensor codes,
                           QuantizeInChunks(constant, type, threads_));
    same = known.insert(same, std::move(codes));
  }
  Tensor result = QuantizedLike(constant, "", type);
  result.data = same->data;
  return result;
}

absl::Status FoldConstantCasts(Subgraph& graph, ConstantQuantizer& quantize) {
  std::vector<bool> erase(graph.operators.size());
  for (size_t index = 0; index < erase.size(); ++index) {
    const Operator& op = graph.operators[index];
    if (!op.is_volatile || !graph.tensors[op.inputs[0]].is_constant()) continue;
    const Tensor& input = graph.tensors[op.inputs[0]];
    Tensor& output = graph.tensors[op.outputs[0]];
    const bool quantizes = op.code == OpCode::QUANTIZE;
    if (!quantizes && BitWidth(input.type) <= 16) continue;
    QCAST_ASSIGN_OR_RETURN(output, quantizes
                                       ? quantize(input, *output.quantization)
                                       : ToFloat32(input));
    erase[index] = true;
  }
  EraseOperators(graph, erase);
  return absl::OkStatus();
}

}  // namespace qcast
