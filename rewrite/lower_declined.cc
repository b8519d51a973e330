#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "quant/choose.h"
#include "rewrite/casts.h"
#include "targets/timing.h"

namespace qcast {
namespace {

using enum OpCode;

// For one operator. All that it adds has types that follow from the input's.
class DeclinedLowering {
 public:
  DeclinedLowering(Subgraph& graph, const Operator& op)
      : graph_(graph), op_(op), x_(op.inputs[0]), input_(graph.tensors[x_]) {}

  // None if the operator has no other form.
  std::vector<Operator> Run() && {
    if (op_.code == HARD_SWISH) {
      const TensorId ramp = Emit(ADD, {x_, Scalar(3)}, Covering({0, 6}),
                                 {.activation = Activation::RELU6});
      Finish(MUL, {x_, Emit(MUL, {ramp, Scalar(1.0F / 6)}, Covering({0, 1}))});
    } else if (op_.code == RELU || op_.code == RELU6) {
      const TensorId zero = Constant(
          MakeConstant("", ElementType::FLOAT32, {}, std::vector{0.0F}),
          *input_.quantization);
      Finish(ADD, {x_, zero},
             {.activation =
                  op_.code == RELU ? Activation::RELU : Activation::RELU6});
    } else if (op_.code == PRELU) {
      Prelu();
    }
    return std::move(steps_);
  }

 private:
  static UniformType Covering(const Range& range) {
    return *ChooseActivationType(range, StorageType::Int8());
  }

  TensorId Constant(Tensor values, const UniformType& type) {
    values.name = absl::StrCat(graph_.tensors[op_.outputs[0]].name, "/constant",
                               graph_.tensors.size());
    return AddTensor(graph_, *Quantize(values, type));
  }

  TensorId Scalar(float value) {
    return Constant(
        MakeConstant("", ElementType::FLOAT32, {}, std::vector{value}),
        Covering({0, value}));
  }

  TensorId Emit(OpCode code, std::vector<TensorId> inputs,
                const UniformType& type, Attributes attributes = {}) {
    const TensorId result = AddTensor(
        graph_, QuantizedLike(graph_.tensors[op_.outputs[0]],
                              absl::StrCat("/step", steps_.size()), type));
    steps_.push_back({.code = code,
                      .inputs = std::move(inputs),
                      .outputs = {result},
                      .attributes = std::move(attributes),
                      .precision = Precision::kInteger});
    return result;
  }

  void Finish(OpCode code, std::vector<TensorId> inputs,
              Attributes attributes = {}) {
    Emit(code, std::move(inputs), *input_.quantization, std::move(attributes));
    steps_.back().outputs = op_.outputs;
  }

  // Each channel times its factor, as a 1x1 depthwise convolution.
  TensorId Scaled(TensorId id, const std::vector<float>& factors,
                  Activation activation, const Range& range) {
    const auto channels = static_cast<int>(factors.size());
    const Shape shape = {1, 1, 1, channels};
    const UniformType weights = *ChooseWeightType(factors, shape, {.axis = 3});
    const UniformType bias =
        *BiasType(*graph_.tensors[id].quantization, weights);
    return Emit(
        DEPTHWISE_CONV_2D,
        {id,
         Constant(MakeConstant("", ElementType::FLOAT32, shape, factors),
                  weights),
         Constant(MakeConstant("", ElementType::FLOAT32, {channels},
                               std::vector<float>(channels)),
                  bias)},
        Covering(range),
        {.activation = activation,
         .padding = Padding::VALID,
         .stride_h = 1,
         .stride_w = 1,
         .depth_multiplier = 1});
  }

  // x + (1 - alpha) * RELU(-x)
  void Prelu() {
    const absl::StatusOr<Tensor> slopes =
        graph_.tensors[op_.inputs[1]].is_constant()
            ? ToFloat32(graph_.tensors[op_.inputs[1]])
            : Unsupported("");
    if (!slopes.ok() || input_.rank() != 4 || !IsStatic(input_, 3) ||
        (slopes->num_elements() != 1 &&
         (slopes->num_elements() != input_.shape[3] ||
          slopes->shape.back() != input_.shape[3])))
      return;
    std::vector<float> factors(input_.shape[3]);
    for (size_t c = 0; c < factors.size(); ++c)
      factors[c] = 1 - slopes->values<float>()[c % slopes->num_elements()];
    const auto [least, most] = std::ranges::minmax(factors);
    const float depth = std::max(-input_.quantization->range().min,
                                 input_.quantization->scale());
    // A sixteenth keeps the scale within what an ADD takes.
    const Range range = {depth * least, depth * std::max(most, 1.0F / 16)};
    TensorId part = kNoTensor;
    if (least >= 0) {
      for (float& factor : factors) factor = -factor;
      part = Scaled(x_, factors, Activation::RELU, {0, range.max});
    } else {
      const TensorId below =
          Scaled(x_, std::vector<float>(factors.size(), -1), Activation::RELU,
                 {0, 255 * input_.quantization->scale()});
      part = Scaled(below, factors, Activation::NONE, range);
    }
    Finish(ADD, {x_, part});
  }

  Subgraph& graph_;
  const Operator& op_;
  TensorId x_;
  Tensor input_;
  std::vector<Operator> steps_;
};

}  // namespace

void LowerDeclined(Subgraph& graph, const Target& target) {
  for (Operator& op : std::exchange(graph.operators, {})) {
    std::vector<Operator> steps;
    if (op.precision == Precision::kInteger && op.input(0) != kNoTensor &&
        graph.tensors[op.inputs[0]].type == ElementType::INT8 &&
        IsSlowInInt8(graph, op, target)) {
      steps = DeclinedLowering(graph, op).Run();
    }
    if (steps.empty()) steps.push_back(std::move(op));
    std::ranges::move(steps, std::back_inserter(graph.operators));
  }
}

}  // namespace qcast
