#include "rewrite/replacement.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/edit.h"

namespace qcast {

std::string Replacement::NewName() const {
  return absl::StrCat(graph_.tensors[op_.outputs[0]].name, "/",
                      graph_.tensors.size());
}

TensorId Replacement::Constant(Tensor values) {
  values.name = NewName();
  return AddTensor(graph_, std::move(values));
}

TensorId Replacement::Ints(const std::vector<int>& values) {
  return AddInt32Constant(graph_, NewName(), values);
}

TensorId Replacement::Like(TensorId like, const Shape& shape) {
  Tensor tensor = {.name = NewName(),
                   .type = graph_.tensors[like].type,
                   .shape = shape,
                   .quantization = graph_.tensors[like].quantization};
  if (std::ranges::count(shape, -1) > 0) tensor.shape_signature = shape;
  std::ranges::replace(tensor.shape, -1, 1);
  return AddTensor(graph_, std::move(tensor));
}

TensorId Replacement::Add(Operator step) {
  return steps_.emplace_back(std::move(step)).outputs[0];
}

TensorId Replacement::Add(OpCode code, std::vector<TensorId> inputs,
                          const Shape& shape, Attributes attributes) {
  const TensorId result = Like(inputs[0], shape);
  Operator step = {code, std::move(inputs), {result}, std::move(attributes)};
  const Tensor& tensor = graph_.tensors[result];
  if (tensor.quantization && tensor.type != ElementType::UINT8) {
    step.precision = Precision::kInteger;
  }
  return Add(std::move(step));
}

TensorId Replacement::Reshape(TensorId id, const Shape& shape) {
  const TensorId result = Add(OpCode::RESHAPE, {id, Ints(shape)}, shape);
  Shape& sizes = graph_.tensors[result].shape;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    sizes[open - shape.begin()] =
        static_cast<int>(graph_.tensors[id].num_elements() /
                         std::max<int64_t>(NumElements(sizes), 1));
  }
  return result;
}

std::vector<Operator> Replacement::Finish() {
  steps_.back().outputs = op_.outputs;
  for (Operator& step : steps_) InheritNames(graph_, op_, step);
  return std::move(steps_);
}

}  // namespace qcast
