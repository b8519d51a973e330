#include "kernels/streamed.h"

#include <algorithm>

#include "ir/edit.h"
#include "ir/geometry.h"
#include "ir/rows.h"
#include "kernels/array.h"
#include "kernels/cpu/gemm.h"
#include "kernels/dispatch.h"

namespace qcast {
namespace {

// Quantized weights become floats about so many at a time, in the cache.
constexpr int64_t kSliceElements = 1 << 20;
constexpr int64_t kRowMultiple = 64;

void MultiplyFloats(const Operator& op, const std::vector<Tensor>& inputs,
                    const Array& output) {
  const int64_t rows = output.shape[0];
  const int64_t outputs = output.shape[1];
  const int64_t columns = inputs[1].shape[1];
  std::ranges::fill(output.floats(), 0);
  for (int64_t row = 0; row < rows && op.input(2) != kNoTensor; ++row)
    std::ranges::copy(inputs[2].values<float>(),
                      output.as<float>() + row * outputs);
  cpu::AddProduct(
      {inputs[0].values<float>().data(), columns},
      cpu::MatrixView{inputs[1].values<float>().data(), columns}.Transposed(),
      {rows, columns, outputs}, output.as<float>());
  if (const Range clamp = *FusedClamp(op.attributes); clamp != Range::All()) {
    for (float& value : output.floats()) value = clamp.Clamp(value);
  }
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> RunAlone(const Subgraph& graph,
                                             const Operator& op,
                                             std::vector<Tensor> inputs) {
  Subgraph own;
  Operator alone = op;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (op.inputs[i] != kNoTensor)
      alone.inputs[i] = AddTensor(own, std::move(inputs[i]));
  }
  for (TensorId& id : alone.outputs) id = AddTensor(own, graph.tensors[id]);
  return Evaluate(own, alone, Device::kCpu);
}

absl::StatusOr<Tensor> RunDense(const Subgraph& graph, const Operator& op,
                                const std::vector<Tensor>& inputs) {
  const Tensor& declared = graph.tensors[op.outputs[0]];
  const int outputs = inputs[1].shape[0];
  Tensor result = {.type = declared.type,
                   .shape = {inputs[0].shape[0], outputs},
                   .quantization = declared.quantization};
  const Array output = Array::Allocate(result.shape, result.num_bytes());
  result.data = output.data;
  const bool has_bias = op.input(2) != kNoTensor;
  if (inputs[0].is_float() && inputs[1].is_float() && result.is_float() &&
      (!has_bias || inputs[2].is_float())) {
    MultiplyFloats(op, inputs, output);
    return result;
  }
  const int64_t step =
      (kSliceElements / inputs[1].shape[1] / kRowMultiple + 1) * kRowMultiple;
  const int64_t width = ByteWidth(result.type);
  for (int64_t first = 0; first < outputs; first += step) {
    const int64_t count = std::min(step, outputs - first);
    std::vector<Tensor> slice = {inputs[0], {}, {}};
    for (int i = 1; i < (has_bias ? 3 : 2); ++i) {
      QCAST_ASSIGN_OR_RETURN(slice[i], RowsOf(inputs[i], first, count));
    }
    QCAST_ASSIGN_OR_RETURN(const std::vector<Tensor> part,
                           RunAlone(graph, op, std::move(slice)));
    for (int64_t row = 0; row < result.shape[0]; ++row) {
      std::copy_n(part[0].data.data() + row * count * width, count * width,
                  output.as<char>() + (row * outputs + first) * width);
    }
  }
  return result;
}

}  // namespace qcast
