#include "targets/limits.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>
#include <vector>

#include "ir/edit.h"
#include "ir/op_description.h"
#include "ir/recurrent.h"
#include "quant/dense.h"

namespace qcast {

// An operator's operands, with an empty tensor for any that it lacks.
class OperatorView {
 public:
  OperatorView(const Subgraph& graph, const Operator& op)
      : graph(graph), op(op) {}

  const Tensor& first(Role role) const {
    return First(InputsWithRole(op, role));
  }
  const Tensor& data() const { return first(Role::kData); }
  const Tensor& weights() const { return first(Role::kWeights); }
  const Tensor& output() const { return First(op.outputs); }
  const Tensor& input(int index) const {
    return op.input(index) == kNoTensor ? absent_
                                        : graph.tensors[op.inputs[index]];
  }

  // Whether that holds for any input or output.
  template <typename Predicate>
  bool any(const Predicate& predicate) const {
    const auto holds = [&](TensorId id) {
      return id != kNoTensor && predicate(graph.tensors[id]);
    };
    return std::ranges::any_of(op.inputs, holds) ||
           std::ranges::any_of(op.outputs, holds);
  }

  std::vector<int64_t> ints(int input) const {
    return ConstantInts(graph, op.input(input))
        .value_or(std::vector<int64_t>());
  }

  // The axes of the data that the second input lists, counted from the first.
  std::vector<int> axes() const {
    std::vector<int> valid;
    for (const int64_t axis : ints(1)) {
      const absl::StatusOr<int> checked = CheckedAxis(axis, data().rank());
      if (checked.ok()) valid.push_back(*checked);
    }
    return valid;
  }

  bool is_padded() const { return op.attributes.padding == Padding::SAME; }

  const Subgraph& graph;
  const Operator& op;

 private:
  const Tensor& First(const std::vector<TensorId>& ids) const {
    return ids.empty() ? absent_ : graph.tensors[ids[0]];
  }

  Tensor absent_;
};

namespace {

// Counted from the last axis, which is 1. A missing axis has size 1.
int SizeFromEnd(const Tensor& tensor, int place) {
  return place <= tensor.rank() ? tensor.shape[tensor.rank() - place] : 1;
}

int64_t HasDynamicShape(const OperatorView& view) {
  return view.any([](const Tensor& tensor) { return !IsStatic(tensor, 1); });
}

int64_t HasComputedParameter(const OperatorView& view) {
  return std::ranges::any_of(
      InputsWithRole(view.op, Role::kParameter),
      [&](TensorId id) { return !view.graph.tensors[id].is_constant(); });
}

int64_t Rescales(const OperatorView& view) {
  const std::optional<UniformType>& output = view.output().quantization;
  return output && std::ranges::any_of(
                       InputsWithRole(view.op, Role::kData), [&](TensorId id) {
                         const auto& type = view.graph.tensors[id].quantization;
                         return type && !type->StoresSameAs(*output);
                       });
}

int64_t MixesWidths(const OperatorView& view) {
  return !InputsWithRole(view.op, Role::kWeights).empty() &&
         view.data().type != view.weights().type;
}

int64_t HasNarrowBias(const OperatorView& view) {
  return view.data().type == ElementType::INT16 &&
         view.first(Role::kBias).type == ElementType::INT32;
}

int64_t HasComputedInt16Weights(const OperatorView& view) {
  return view.data().type == ElementType::INT16 &&
         !InputsWithRole(view.op, Role::kWeights).empty() &&
         !view.weights().is_constant();
}

int64_t HasUnusualInt4(const OperatorView& view) {
  const Tensor& weights = view.weights();
  return BitWidth(weights.type) < 8 &&
         (BitWidth(weights.type) != 4 || !weights.quantization ||
          weights.has_blocks() || view.data().type != ElementType::INT8 ||
          (view.op.code == OpCode::FULLY_CONNECTED &&
           weights.quantization->axis()));
}

int64_t IsLstmVariant(const OperatorView& view) {
  const auto has = [&](int input) { return view.op.input(input) != kNoTensor; };
  return view.op.inputs.size() != lstm::kInputs ||
         !has(lstm::kInputWeights + lstm::kInputGate) ||
         has(lstm::Peephole(lstm::kOutputGate)) ||
         has(lstm::kProjectionWeights) ||
         has(lstm::kNormWeights + lstm::kOutputGate);
}

int64_t AddsSliceAxes(const OperatorView& view) {
  return view.op.attributes.ellipsis_mask != 0 ||
         view.op.attributes.new_axis_mask != 0;
}

int64_t PadsBlocks(const OperatorView& view) {
  const std::vector<int64_t> sizes = view.ints(2);
  return sizes.empty() || std::ranges::count(sizes, 0) != std::ssize(sizes);
}

int64_t StepsOutsideImage(const OperatorView& view) {
  const std::vector<int64_t> steps = view.ints(3);
  for (int axis = 0; axis < std::ssize(steps); ++axis) {
    const int place = view.data().rank() - axis;
    if (steps[axis] < 0 || (steps[axis] > 1 && place != 2 && place != 3)) {
      return 1;
    }
  }
  return 0;
}

int64_t UsesOtherAxis(const OperatorView& view) {
  return view.axes() != std::vector{view.data().rank() - 1};
}

int64_t ReducesDepth(const OperatorView& view) {
  const Tensor& data = view.data();
  return NumElements(data.shape, 0, data.rank() - 3) > 1 ||
         (std::ranges::count(view.axes(), data.rank() - 1) > 0 &&
          std::min({SizeFromEnd(data, 1), SizeFromEnd(data, 2),
                    SizeFromEnd(data, 3)}) > 1);
}

int64_t UpsamplesUnevenly(const OperatorView& view) {
  const auto is_even = [&](int step, int other, int place) {
    const int size = SizeFromEnd(view.data(), place);
    const int filter = SizeFromEnd(view.weights(), place);
    const int64_t overhang =
        view.is_padded() ? 0 : std::max(int64_t{filter} - step, int64_t{0});
    return SizeFromEnd(view.output(), place) ==
               int64_t{size} * step + overhang &&
           (step >= other || (size == 1 && filter == 1));
  };
  return !is_even(view.op.attributes.stride_h, view.op.attributes.stride_w,
                  3) ||
         !is_even(view.op.attributes.stride_w, view.op.attributes.stride_h, 2);
}

int64_t Inputs(const OperatorView& view) { return std::ssize(view.op.inputs); }

int64_t Stride(const OperatorView& view) {
  return std::max(view.op.attributes.stride_h, view.op.attributes.stride_w);
}

int64_t PaddedStride(const OperatorView& view) {
  const bool is_dilated = std::max(view.op.attributes.dilation_h_factor,
                                   view.op.attributes.dilation_w_factor) > 1;
  return view.is_padded() || is_dilated ? Stride(view) : 0;
}

int64_t Filter(const OperatorView& view) {
  return std::max(view.op.attributes.filter_height,
                  view.op.attributes.filter_width);
}

int64_t PaddedFilter(const OperatorView& view) {
  return view.is_padded() ? Filter(view) : 0;
}

int64_t Depth(const OperatorView& view) { return SizeFromEnd(view.data(), 1); }

int64_t Rows(const OperatorView& view) {
  return int64_t{SizeFromEnd(view.data(), 2)} * SizeFromEnd(view.data(), 3);
}

int64_t ReducedSize(const OperatorView& view) {
  int largest = 0;
  for (const int axis : view.axes()) {
    largest = std::max(largest, view.data().shape[axis]);
  }
  return largest;
}

// The one factor by which the image grows along both axes, or zero.
int64_t ResizeFactor(const OperatorView& view) {
  if (Rows(view) == 1 || view.data().shape == view.output().shape) return 1;
  const int shrink = view.op.attributes.align_corners ? 1 : 0;
  int64_t factor = 0;
  for (const int place : {2, 3}) {
    const int from = SizeFromEnd(view.data(), place) - shrink;
    const int to = SizeFromEnd(view.output(), place) - shrink;
    if (from == to && from + shrink == 1) continue;
    if (from < 1 || to % from != 0 || (factor != 0 && factor != to / from)) {
      return 0;
    }
    factor = to / from;
  }
  return factor;
}

int64_t ResizesUnevenly(const OperatorView& view) {
  const auto factor = static_cast<uint64_t>(ResizeFactor(view));
  const bool is_shifted = view.op.code == OpCode::RESIZE_BILINEAR &&
                          view.op.attributes.half_pixel_centers;
  return !std::has_single_bit(factor) || (is_shifted && factor > 2);
}

int64_t WeightSum(const OperatorView& view) {
  const Tensor& weights = view.weights();
  if (weights.type != ElementType::INT8 || !weights.is_dense_constant() ||
      weights.num_elements() == 0) {
    return 0;
  }
  const int axis = WeightAxis(view.op, weights.rank());
  if (axis < 0 || axis >= weights.rank()) return 0;
  const ChannelLayout layout(weights.shape, axis);
  std::vector<int64_t> sums(layout.channels);
  layout.ForEachRun([&](int64_t offset, int64_t channel) {
    for (const int8_t code :
         weights.values<int8_t>().subspan(offset, layout.run)) {
      sums[channel] += std::abs(code);
    }
  });
  return std::ranges::max(sums);
}

int64_t HasInt64Bias(const OperatorView& view) {
  return view.first(Role::kBias).type == ElementType::INT64;
}

int64_t HasHugeBias(const OperatorView& view) {
  const Tensor& bias = view.first(Role::kBias);
  return bias.type == ElementType::INT64 && bias.is_dense_constant() &&
         !std::ranges::all_of(bias.values<int64_t>(), [](int64_t code) {
           return std::in_range<int32_t>(code);
         });
}

int64_t ClampsInt16AtTop(const OperatorView& view) {
  const Activation activation = view.op.attributes.activation;
  return view.output().type == ElementType::INT16 &&
         (view.op.code == OpCode::RELU6 || activation == Activation::RELU6 ||
          activation == Activation::RELU_N1_TO_1);
}

int64_t HasActivation(const OperatorView& view) {
  return view.op.has_activation();
}

int64_t HasVariable(const OperatorView& view) {
  return view.any([](const Tensor& tensor) { return tensor.is_variable; });
}

int64_t HasBlocks(const OperatorView& view) {
  return view.any([](const Tensor& tensor) { return tensor.has_blocks(); });
}

int64_t HasObjects(const OperatorView& view) {
  return view.any([](const Tensor& tensor) {
    return BitWidth(tensor.type) == 0 || tensor.type == ElementType::RESOURCE;
  });
}

int64_t ComputesInt64(const OperatorView& view) {
  return view.any([](const Tensor& tensor) {
    return tensor.type == ElementType::INT64 && !tensor.is_constant();
  });
}

int64_t HasUnknownShape(const OperatorView& view) {
  return HasComputedParameter(view) != 0 && !IsStatic(view.output());
}

int64_t HasManyScales(const OperatorView& view) {
  return view.any([](const Tensor& tensor) {
    return tensor.quantization && tensor.quantization->scales().size() > 1;
  });
}

int64_t RowsShareScale(const OperatorView& view) {
  const Tensor& table = view.weights();
  return table.quantization && !table.quantization->axis() &&
         !table.has_blocks() && table.rank() > 0 && table.shape[0] > 1;
}

// Of a CONV_2D.
int Groups(const OperatorView& view) {
  return SizeFromEnd(view.data(), 1) /
         std::max(SizeFromEnd(view.weights(), 1), 1);
}

int64_t IsOddPointwise(const OperatorView& view) {
  const Tensor& weights = view.weights();
  return weights.quantization && weights.type != ElementType::UINT8 &&
         SizeFromEnd(weights, 2) == 1 && SizeFromEnd(weights, 3) == 1 &&
         (Stride(view) > 1 || Groups(view) > 1);
}

int64_t HasOddComputedWeights(const OperatorView& view) {
  const bool is_odd = view.op.code == OpCode::FULLY_CONNECTED
                          ? view.op.input(2) != kNoTensor
                          : Depth(view) != SizeFromEnd(view.weights(), 1);
  // A delegate reads float16 behind a DEQUANTIZE as a constant.
  const auto widens = [&](const Operator& op) {
    return op.code == OpCode::DEQUANTIZE && op.input(0) != kNoTensor &&
           view.graph.tensors[op.inputs[0]].type == ElementType::FLOAT16 &&
           std::ranges::count(op.outputs, view.op.input(1)) > 0;
  };
  return is_odd && !view.weights().is_constant() &&
         std::ranges::none_of(view.graph.operators, widens);
}

int64_t HasUnalignedGroups(const OperatorView& view) {
  const int groups = Groups(view);
  if (groups < 2) return 0;
  const int inputs = Depth(view) / groups;
  const int outputs = SizeFromEnd(view.output(), 1) / groups;
  return (inputs > 1 || outputs > 1) && (inputs % 4 != 0 || outputs % 4 != 0);
}

int64_t DilatesUnevenly(const OperatorView& view) {
  return view.op.attributes.dilation_h_factor !=
         view.op.attributes.dilation_w_factor;
}

// A shape without its last axes, and without the ones at its start.
Shape Leading(const Tensor& tensor, int dropped) {
  const auto end = tensor.shape.end() - std::min(dropped, tensor.rank());
  return {std::find_if(tensor.shape.begin(), end,
                       [](int size) { return size != 1; }),
          end};
}

int64_t RegroupsRows(const OperatorView& view) {
  if (view.weights().is_float() && view.weights().is_constant()) {
    return Depth(view) != SizeFromEnd(view.weights(), 1);
  }
  return Leading(view.data(), 1) != Leading(view.output(), 1) ||
         (view.data().rank() != view.output().rank() &&
          !Leading(view.output(), 1).empty());
}

int64_t MixesRanks(const OperatorView& view) {
  const Tensor& a = view.input(0);
  const Tensor& b = view.input(1);
  return a.quantization && b.quantization && !a.is_constant() &&
         !b.is_constant() && a.rank() != b.rank();
}

int64_t BroadcastsBatch(const OperatorView& view) {
  const bool is_layer =
      view.weights().is_constant() && view.weights().rank() == 2;
  return !is_layer && Leading(view.data(), 2) != Leading(view.weights(), 2);
}

int64_t HasBatch(const OperatorView& view) {
  return view.any([](const Tensor& tensor) {
    return !tensor.is_constant() && !Leading(tensor, 3).empty();
  });
}

int64_t IsNoImage(const OperatorView& view) {
  return view.data().rank() != 3 && view.data().rank() != 4;
}

int64_t HasConstantData(const OperatorView& view) {
  return view.data().is_constant();
}

int64_t HasOtherIndices(const OperatorView& view) {
  const Tensor& indices = view.first(Role::kIndices);
  return indices.rank() != 1 || indices.type != ElementType::INT32;
}

int64_t HasBatchDims(const OperatorView& view) {
  return view.op.attributes.batch_dims != 0;
}

int64_t DropsSliceAxes(const OperatorView& view) {
  return view.op.attributes.shrink_axis_mask != 0;
}

int64_t Skips(const OperatorView& view) {
  const std::vector<int64_t> steps = view.ints(3);
  return std::ranges::count(steps, 1) != std::ssize(steps);
}

int64_t HasTemperature(const OperatorView& view) {
  return view.op.attributes.beta != 1;
}

int64_t RepeatsEdge(const OperatorView& view) {
  return view.op.attributes.mode != MirrorMode::REFLECT;
}

int64_t Rank(const OperatorView& view) {
  int rank = 0;
  while (view.any([&](const Tensor& one) { return one.rank() > rank; })) ++rank;
  return rank;
}

using enum Limit;

constexpr LimitDescription kLimits[] = {
    {kStaticShapes, "static_shapes", HasDynamicShape,
     "it has a dynamic size beside the batch, which --input-shape can fix"},
    {kConstantParameters, "constant_parameters", HasComputedParameter,
     "its sizes or axes are not constants"},
    {kSameScale, "same_scale", Rescales,
     "its inputs and output must share one scale and zero point"},
    {kSameWidth, "same_width", MixesWidths,
     "both its operands must have one type"},
    {kInt64Bias, "int64_bias", HasNarrowBias,
     "with int16 data its bias must be int64"},
    {kInt16ConstantWeights, "int16_needs_constant_weights",
     HasComputedInt16Weights, "with int16 data its weights must be constants"},
    {kPlainInt4, "plain_int4", HasUnusualInt4,
     "weights below 8 bits must be int4, with int8 data, without blocks, and "
     "in FULLY_CONNECTED with one scale"},
    {kPlainLstm, "plain_lstm", IsLstmVariant,
     "it must have 24 inputs, and no coupled gates, peephole, projection or "
     "layer norm"},
    {kPlainSlice, "plain_slice", AddsSliceAxes,
     "it has an ellipsis or a new axis"},
    {kNoPadding, "no_padding", PadsBlocks, "its paddings must be zero"},
    {kSpatialSteps, "spatial_steps", StepsOutsideImage,
     "it may step only forward, and skip only along height and width"},
    {kLastAxisOnly, "last_axis_only", UsesOtherAxis,
     "it must work along the last axis"},
    {kImageReduction, "image_reduction", ReducesDepth,
     "its batch must be 1, and it may reduce depth only if the height or the "
     "width is 1"},
    {kEvenUpsampling, "even_upsampling", UpsamplesUnevenly,
     "its strides must be equal, and its output just that many times its "
     "input"},
    {kPowerOfTwoResize, "power_of_two_resize", ResizesUnevenly,
     "it must enlarge both axes by one power of two, and by 2 if it is "
     "bilinear with half-pixel centres"},
    {kInt32Bias, "int32_bias", HasInt64Bias, "its bias must not be int64"},
    {kNarrowBias, "narrow_bias", HasHugeBias,
     "the values of its bias must fit 32 bits"},
    {kInt16PlainRelu, "int16_plain_relu", ClampsInt16AtTop,
     "with int16 data it may have RELU, and no other clamp"},
    {kNoActivation, "no_activation", HasActivation,
     "it must have no fused activation"},
    {kNoVariables, "no_variables", HasVariable,
     "it keeps its state in a variable tensor"},
    {kNoBlocks, "no_blocks", HasBlocks, "its weights are in blocks"},
    {kNumbersOnly, "numbers_only", HasObjects,
     "it has strings, lists or resources"},
    {kNoInt64, "no_int64", ComputesInt64, "it reads or writes int64"},
    {kKnownShapes, "known_shapes", HasUnknownShape,
     "the shape of its result is known only at run time"},
    {kOneScale, "one_scale", HasManyScales, "it has a scale for each channel"},
    {kRowScales, "row_scales", RowsShareScale,
     "its table must have a scale for each row"},
    {kPlainPointwise, "plain_pointwise", IsOddPointwise,
     "with a quantized 1x1 filter it must have no stride and no groups"},
    {kPlainComputedWeights, "plain_computed_weights", HasOddComputedWeights,
     "with weights that are dequantized or computed, a FULLY_CONNECTED must "
     "have no bias, and a convolution no groups or multiplier"},
    {kAlignedGroups, "aligned_groups", HasUnalignedGroups,
     "the channels of each group must be a multiple of 4"},
    {kEqualDilation, "equal_dilation", DilatesUnevenly,
     "its dilations must be equal"},
    {kSameRows, "same_rows", RegroupsRows,
     "its input and output may differ only in their last axis"},
    {kSameRank, "same_rank", MixesRanks,
     "its quantized inputs must have one rank"},
    {kSameBatch, "same_batch", BroadcastsBatch,
     "its inputs must have the same batch axes"},
    {kSingleBatch, "single_batch", HasBatch,
     "only its last three axes may be longer than 1"},
    {kImageRank, "image_rank", IsNoImage, "its input must have 3 or 4 axes"},
    {kComputedData, "computed_data", HasConstantData,
     "its first input must not be a constant"},
    {kVectorIndices, "vector_indices", HasOtherIndices,
     "its indices must be a vector of int32"},
    {kNoBatchDims, "no_batch_dims", HasBatchDims, "it has batch_dims"},
    {kNoShrink, "no_shrink", DropsSliceAxes, "it drops an axis"},
    {kUnitSteps, "unit_steps", Skips, "its steps must be 1"},
    {kUnitBeta, "unit_beta", HasTemperature, "its beta must be 1"},
    {kReflectOnly, "reflect_only", RepeatsEdge, "its mode must be REFLECT"},
    {kMaxAxes, "max_rank", Rank, "its number of axes"},
    {kMaxInputs, "max_inputs", Inputs, "its number of inputs"},
    {kMaxStride, "max_stride", Stride, "its stride"},
    {kMaxPaddedStride, "max_padded_stride", PaddedStride,
     "its stride, with padding or dilation,"},
    {kMaxFilter, "max_filter", Filter, "its window"},
    {kMaxPaddedFilter, "max_padded_filter", PaddedFilter,
     "its window, with padding,"},
    {kMaxDepth, "max_depth", Depth, "the depth of its input"},
    {kMaxRows, "max_rows", Rows, "its height times its width"},
    {kMaxReducedSize, "max_reduced_size", ReducedSize,
     "the size of an axis that it reduces"},
    {kMaxResizeFactor, "max_resize_factor", ResizeFactor, "its factor"},
    {kMaxWeightSum, "max_weight_sum", WeightSum,
     "the sum of a channel's weight magnitudes"},
};

}  // namespace

std::span<const LimitDescription> AllLimits() { return kLimits; }

std::string BrokenLimit(const Subgraph& graph, const Operator& op,
                        const Limits& limits) {
  for (const auto& [limit, bound] : limits) {
    const LimitDescription& description =
        *std::ranges::find(kLimits, limit, &LimitDescription::limit);
    const int64_t value = description.measure({graph, op});
    if (!description.has_number()) {
      if (value != 0) return description.text;
    } else if (value > bound) {
      return absl::StrCat(description.text, " is ", value, ", above ", bound);
    }
  }
  return "";
}

bool Breaks(const Subgraph& graph, const Operator& op, const Target& target,
            Limit limit) {
  return target.Demands(op.code, limit) &&
         !BrokenLimit(graph, op, {{limit, 1}}).empty();
}

}  // namespace qcast
