// A cure for each limit that has one. They come after fusing, so that ranges
// and accuracy steps see the same graph for every target.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "ir/rearrange.h"
#include "quant/choose.h"
#include "quant/dense.h"
#include "rewrite/casts.h"
#include "rewrite/clamps.h"
#include "rewrite/replacement.h"
#include "targets/limits.h"
#include "targets/obstacles.h"

namespace qcast {
namespace {

using enum OpCode;

// Empty where the cure does not apply.
using Steps = std::vector<Operator>;

// A depthwise convolution with weights of 1 picks the pixels. XNNPACK takes it,
// and the 1x1 convolution does no more work than before.
Steps SubsampleFirst(Subgraph& graph, const Operator& op) {
  const Tensor image = graph.tensors[op.inputs[0]];
  Shape shape = graph.tensors[op.outputs[0]].open_shape();
  if (std::max(op.attributes.stride_h, op.attributes.stride_w) < 2 ||
      image.rank() != 4 || shape.size() != 4 || !IsStatic(image, 3) ||
      image.type == ElementType::INT16 ||
      graph.tensors[op.inputs[1]].type != ElementType::INT8) {
    return {};
  }
  const int channels = shape[3] = image.shape[3];
  Tensor ones = MakeConstant("", ElementType::FLOAT32, {1, 1, 1, channels},
                             std::vector(channels, 1.0F));
  Tensor zeros = MakeConstant("", ElementType::FLOAT32, {channels},
                              std::vector(channels, 0.0F));
  if (image.quantization) {
    const UniformType unit =
        *UniformType::PerTensor(StorageType::Int8().Narrow(), 1, 0);
    ones = *Quantize(ones, unit);
    zeros = *Quantize(zeros, *BiasType(*image.quantization, unit));
  }
  Replacement steps(graph, op);
  Operator layer = op;
  layer.inputs[0] = steps.Add(
      DEPTHWISE_CONV_2D,
      {op.inputs[0], steps.Constant(ones), steps.Constant(zeros)}, shape,
      {.padding = Padding::VALID,
       .stride_h = op.attributes.stride_h,
       .stride_w = op.attributes.stride_w,
       .depth_multiplier = 1});
  Shape& sizes = graph.tensors[layer.inputs[0]].shape;
  std::copy_n(graph.tensors[op.outputs[0]].shape.begin(), 3, sizes.begin());
  layer.attributes.stride_h = layer.attributes.stride_w = 1;
  steps.Add(std::move(layer));
  return steps.Finish();
}

// The filter becomes 1x2, with zeros where SAME padding adds a column.
Steps WidenFilter(Subgraph& graph, const Operator& op) {
  Tensor filter = graph.tensors[op.inputs[1]];
  if (filter.type != ElementType::INT8 || !filter.is_dense_constant() ||
      filter.rank() != 4 || op.attributes.stride_w != 1) {
    return {};
  }
  const int64_t depth = filter.shape[3];
  std::vector<int8_t> codes(2 * filter.num_elements());
  for (int64_t i = 0; i < filter.num_elements(); ++i) {
    codes[i + i / depth * depth] = filter.values<int8_t>()[i];
  }
  filter.shape[2] = 2;
  filter.shape_signature.clear();
  filter.data = Buffer::Own(std::move(codes));
  Operator layer = op;
  layer.inputs[1] = Replacement(graph, op).Constant(std::move(filter));
  layer.attributes.padding = Padding::SAME;
  layer.attributes.dilation_w_factor = 1;
  return {layer};
}

Steps ReshapeInput(Subgraph& graph, const Operator& op, int input,
                   const Shape& shape) {
  if (std::ranges::count(shape, -1) > 1) return {};
  Replacement steps(graph, op);
  Operator reader = op;
  reader.inputs[input] = steps.Reshape(op.inputs[input], shape);
  steps.Add(std::move(reader));
  return steps.Finish();
}

Steps FlattenRows(Subgraph& graph, const Operator& op) {
  const Shape matrix = graph.tensors[op.inputs[1]].shape;
  if (op.attributes.keep_num_dims || matrix.size() != 2) return {};
  // Applications resize inputs even where the file calls them static.
  Steps steps = ReshapeInput(graph, op, 0, {-1, matrix[1]});
  if (IsStatic(graph.tensors[op.inputs[0]])) {
    graph.tensors[steps[0].outputs[0]].shape_signature.clear();
  }
  return steps;
}

Steps MatchRanks(Subgraph& graph, const Operator& op) {
  const int first = graph.tensors[op.inputs[0]].rank();
  const int second = graph.tensors[op.inputs[1]].rank();
  const int input = first < second ? 0 : 1;
  Shape shape = graph.tensors[op.inputs[input]].open_shape();
  shape.insert(shape.begin(), std::abs(first - second), 1);
  return ReshapeInput(graph, op, input, shape);
}

Steps LookupToGather(Subgraph& graph, const Operator& op) {
  if (graph.tensors[op.outputs[0]].type != ElementType::INT8) return {};
  Operator gather = op;
  ReplaceOperator(graph, gather,
                  {.code = GATHER,
                   .inputs = {op.inputs[1], op.inputs[0]},
                   .outputs = op.outputs,
                   .precision = op.precision});
  gather.version = FindDescription(GATHER)->versions.int8;
  return {gather};
}

// An ADD takes over the bias and the activation.
Steps SplitBias(Subgraph& graph, const Operator& op) {
  const int index = FindDescription(op.code)->IndexOf(Role::kBias);
  const Tensor output = graph.tensors[op.outputs[0]];
  if (FindDescription(op.code)->needs_bias ||
      (!output.is_float() && output.type != ElementType::INT16)) {
    return {};
  }
  Replacement steps(graph, op);
  Operator layer = op;
  layer.inputs[index] = kNoTensor;
  if (op.code == TRANSPOSE_CONV) layer.inputs.pop_back();
  layer.attributes.activation = Activation::NONE;
  layer.outputs[0] = steps.Like(op.outputs[0], output.open_shape());
  graph.tensors[layer.outputs[0]].shape = output.shape;
  TensorId bias = op.inputs[index];
  if (output.quantization) {
    const absl::StatusOr<Tensor> values = ToFloat32(graph.tensors[bias]);
    if (!values.ok()) return {};
    // Sums beyond this would saturate the output whatever their bias.
    const float reach = output.quantization->range().magnitude() +
                        FindExtremes(values->values<float>()).range.magnitude();
    const UniformType type =
        *ChooseActivationType({-reach, reach}, StorageType::Int16());
    graph.tensors[layer.outputs[0]].quantization = type;
    bias = steps.Constant(*Quantize(*values, type));
  }
  // If the constant comes second, Qualcomm's compiler loses it.
  steps.Add(ADD, {bias, steps.Add(std::move(layer))}, output.shape,
            {.activation = op.attributes.activation, .pot_scale_int16 = false});
  return steps.Finish();
}

// LiteRT's int16 DEPTHWISE_CONV_2D demands an int64 bias. A CONV_2D with a
// group for each channel computes the same.
Steps DepthwiseToGrouped(Subgraph& graph, const Operator& op) {
  const Tensor& filter = graph.tensors[op.inputs[1]];
  if (op.code != DEPTHWISE_CONV_2D || op.precision != Precision::kInteger ||
      filter.type != ElementType::INT8 || !filter.is_dense_constant()) {
    return {};
  }
  const Tensor grouped = Transposed(filter, {3, 1, 2, 0});
  Replacement steps(graph, op);
  Attributes attributes = op.attributes;
  attributes.depth_multiplier = 0;
  attributes.quantized_bias_type = ElementType::INT64;
  steps.Add(CONV_2D, {op.inputs[0], steps.Constant(grouped), op.inputs[2]}, {},
            attributes);
  return steps.Finish();
}

// Whether the output's codes saturate there by themselves.
bool EndsWithin(const Subgraph& graph, const Operator& op, const Range& clamp) {
  const auto& type = graph.tensors[op.outputs[0]].quantization;
  // Symmetric int16 has one code more below than above.
  return type && type->range().min > clamp.min - 1.5F * type->scale() &&
         type->range().max < clamp.max + 0.5F * type->scale();
}

Steps SaturateAtTop(Subgraph& graph, const Operator& op) {
  const Range clamp = ClampOf(op);
  Operator plain = op;
  if (EndsWithin(graph, op, clamp) && op.has_activation()) {
    plain.attributes.activation = Activation::NONE;
  } else if (clamp.min != 0 ||
             !EndsWithin(graph, op, {-Range::kInfinity, clamp.max})) {
    return {};
  } else if (op.has_activation()) {
    plain.attributes.activation = Activation::RELU;
  } else {
    ReplaceOperator(graph, plain,
                    {.code = RELU,
                     .inputs = op.inputs,
                     .outputs = op.outputs,
                     .precision = op.precision});
  }
  return {plain};
}

Steps UnfuseActivation(Subgraph& graph, const Operator& op) {
  if (ClampOf(op) == Range::All()) return {};
  Operator plain = op;
  // The activation may be why the source had a high version.
  if (op.precision != Precision::kAsGiven) plain.version = 1;
  if (!EndsWithin(graph, op, ClampOf(op))) return SplitActivation(graph, plain);
  plain.attributes.activation = Activation::NONE;
  return {plain};
}

// The last resort for a fault: a version that the accelerator declines and the
// CPU takes. The CPU's kernels are the same for every version.
void LeaveFaultsToCpu(Model& model, const Target& accelerator,
                      const Target& cpu) {
  for (Subgraph& graph : model.subgraphs) {
    for (Operator& op : graph.operators) {
      // Only a rule of its own says which versions the CPU knows.
      if (!accelerator.operators.contains(op.code) ||
          !cpu.operators.contains(op.code)) {
        continue;
      }
      const int last_taken = accelerator.operators.at(op.code).max_version;
      const int last_known = cpu.operators.at(op.code).max_version;
      if (last_taken >= last_known ||
          last_known == OperatorRule().max_version) {
        continue;
      }
      const auto obstacle = FindObstacle(model, graph, op, accelerator);
      if (obstacle && obstacle->is_fault) op.version = last_taken + 1;
    }
  }
}

struct Cure {
  Limit limit;
  Steps (*apply)(Subgraph&, const Operator&);
  bool is_free;  // On a CPU.
};

}  // namespace

void FitToTarget(Model& model, const PlanOptions& options) {
  using enum Limit;
  const Cure cures[] = {{kPlainPointwise, SubsampleFirst, true},
                        {kPlainPointwise, WidenFilter, false},
                        {kSameRows, FlattenRows, true},
                        {kSameRank, MatchRanks, true},
                        {kRowScales, LookupToGather, true},
                        {kPlainComputedWeights, SplitBias, true},
                        {kInt32Bias, DepthwiseToGrouped, false},
                        {kInt32Bias, SplitBias, false},
                        {kInt16PlainRelu, SaturateAtTop, false},
                        {kNoActivation, UnfuseActivation, false}};
  const Target& target = options.target;
  // Weight-only and int16 models are for the CPU whatever is done to them.
  const bool serves_companion = target.companion != nullptr &&
                                options.mode != Mode::kWeightOnly &&
                                options.activations.bits() == 8;
  for (Subgraph& graph : model.subgraphs) {
    for (const Cure& cure : cures) {
      Steps fitted;
      for (const Operator& op : graph.operators) {
        Steps steps;
        if (Breaks(graph, op, target, cure.limit) ||
            (cure.is_free && serves_companion &&
             Breaks(graph, op, *target.companion, cure.limit))) {
          steps = cure.apply(graph, op);
        }
        if (steps.empty()) fitted.push_back(op);
        std::ranges::move(steps, std::back_inserter(fitted));
      }
      graph.operators = std::move(fitted);
    }
  }
  if (target.fallback != nullptr) {
    LeaveFaultsToCpu(model, target, *target.fallback);
  }
  if (serves_companion) {
    LeaveFaultsToCpu(model, *target.companion, target);
  }
}

}  // namespace qcast
