#ifndef QCAST_IR_TENSOR_H_
#define QCAST_IR_TENSOR_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "ir/element_type.h"
#include "ir/extras.h"
#include "ir/shape.h"
#include "quant/range.h"
#include "quant/types.h"

namespace qcast {

struct Tensor {
  bool is_constant() const { return data.has_value(); }
  bool is_float() const { return type == ElementType::FLOAT32; }
  bool has_blocks() const {
    return quantization && quantization->block_size() > 0;
  }
  // Whether `data` holds every element, in order.
  bool is_dense_constant() const { return is_constant() && !is_sparse; }

  int rank() const { return static_cast<int>(shape.size()); }
  // With -1 for each dynamic dimension.
  const Shape& open_shape() const {
    return shape_signature.size() == shape.size() ? shape_signature : shape;
  }
  int64_t num_elements() const { return NumElements(shape); }
  int64_t num_bytes() const {
    return (num_elements() * BitWidth(type) + 7) / 8;
  }

  // A dense constant's elements.
  template <typename T>
  std::span<const T> values() const {
    return data.As<T>().first(num_elements());
  }

  std::string name;
  ElementType type = ElementType::FLOAT32;
  Shape shape;
  // Empty, or `shape` with -1 for each dynamic dimension.
  Shape shape_signature;
  // What the integers stand for.
  std::optional<UniformType> quantization;
  Buffer data;
  bool is_variable = false;
  bool has_rank = false;   // An empty shape means a scalar, and is not unknown.
  bool is_sparse = false;  // Its format knows where the values belong.
  bool is_external = false;  // Its values are in another file.
  Range
      stored_range;  // As quantization-aware training leaves it. May be empty.
  // It has parameters that make no UniformType, and may be in these tensors.
  bool has_other_quantization = false;
  std::vector<int> parameter_tensors;
  Extras extras;

  // Not stored. For a float constant: the type in which it came, and on whose
  // grid it therefore lies. For a state or an intermediate: its planned type.
  std::optional<UniformType> grid;
};

// A dense constant. It is also the type of samples and results, which are
// arrays with a name, a shape and perhaps a quantized type.
template <typename T>
Tensor MakeConstant(std::string name, ElementType type, Shape shape,
                    std::vector<T> values) {
  Tensor constant = {
      .name = std::move(name), .type = type, .shape = std::move(shape)};
  constant.data = Buffer::Own(std::move(values));
  return constant;
}

}  // namespace qcast

#endif  // QCAST_IR_TENSOR_H_
