#include "targets/limits.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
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
  const Tensor& output() const { return First(op.outputs); }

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
  const auto is_dynamic = [&](TensorId id) {
    return id != kNoTensor && !IsStatic(view.graph.tensors[id], 1);
  };
  return std::ranges::any_of(view.op.inputs, is_dynamic) ||
         std::ranges::any_of(view.op.outputs, is_dynamic);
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
         view.data().type != view.first(Role::kWeights).type;
}

int64_t HasNarrowBias(const OperatorView& view) {
  return view.data().type == ElementType::INT16 &&
         view.first(Role::kBias).type == ElementType::INT32;
}

int64_t HasComputedInt16Weights(const OperatorView& view) {
  return view.data().type == ElementType::INT16 &&
         !InputsWithRole(view.op, Role::kWeights).empty() &&
         !view.first(Role::kWeights).is_constant();
}

int64_t HasUnusualInt4(const OperatorView& view) {
  const Tensor& weights = view.first(Role::kWeights);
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
    const int filter = SizeFromEnd(view.first(Role::kWeights), place);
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
  const Tensor& weights = view.first(Role::kWeights);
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
                        const OperatorRule& rule) {
  for (const auto& [limit, bound] : rule.limits) {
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

}  // namespace qcast
