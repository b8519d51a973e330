// The nearest form of the wanted weights that the target's kernels get right.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {
namespace {

// LiteRT's own kernel for blocks gives only the bias with fewer.
constexpr int kLeastBlockRows = 4;

// These give the nearest format, and note in the step why it is another.

WeightFormat Widen(WeightFormat format, const std::string& reason,
                   OperatorPlan& step) {
  step.fallback = "int8, as " + reason;
  format.bits = 8;
  format.block = 0;
  return format;
}

WeightFormat FitBlocks(WeightFormat format, const Operator& op,
                       const Shape& shape, int axis, OperatorPlan& step) {
  constexpr int kLeast = WeightFormat::kLeastBlock;
  const bool is_hybrid = step.precision == Precision::kHybrid;
  const OpDescription* description = FindDescription(op.code);
  const int wanted = std::exchange(format.block, 0);
  if (step.precision == Precision::kInteger) {
    step.fallback =
        "no blocks, as operators with integer activations take none";
    return format;
  }
  if (shape.size() != 2 || axis != 0 ||
      (is_hybrid && description->least_block_bits == 0)) {
    step.fallback = "no blocks, as only FULLY_CONNECTED and tables take them";
    return format;
  }
  if (shape[1] % kLeast != 0) {
    return Widen(
        format,
        absl::StrCat("the length of the rows is no multiple of ", kLeast),
        step);
  }
  if (is_hybrid && op.code == OpCode::FULLY_CONNECTED &&
      shape[0] < kLeastBlockRows) {
    return Widen(
        format,
        absl::StrCat("blocks need at least ", kLeastBlockRows, " outputs"),
        step);
  }
  format.block = std::min(wanted, shape[1]);
  while (shape[1] % format.block != 0) format.block -= kLeast;
  if (format.block != wanted) {
    step.fallback = absl::StrCat("blocks of ", format.block, ", as ", wanted,
                                 " does not divide the length of the rows");
  }
  if (is_hybrid && format.bits < description->least_block_bits) {
    step.precision = Precision::kWeightOnly;
    step.fallback =
        "weight-only, as LiteRT has no hybrid kernel for int2 in blocks";
  }
  return format;
}

WeightFormat FitKernel(WeightFormat format, const Target& target,
                       const Operator& op, const Shape& shape,
                       OperatorPlan& step) {
  const OpDescription& description = *FindDescription(op.code);
  const bool is_integer = step.precision == Precision::kInteger;
  const bool is_int16 = is_integer && step.activations.bits() == 16;
  const Target& host = target.Host(
      op.code, is_integer ? FormOf(step.activations) : Form::kHybrid);
  const bool is_plain = host.Demands(op.code, Limit::kPlainInt4);
  if (description.versions.int4 == 0 || !host.Allows(op.code, Form::kInt4) ||
      (is_int16 && (is_plain || description.int16_needs_wide_weights))) {
    return Widen(format, "the target has no such kernel for less than 8 bits",
                 step);
  }
  if (format.bits == 2 && (description.versions.int2 == 0 || is_plain)) {
    format.bits = 4;
    step.fallback = "int4, as the target has no such kernel for int2";
  }
  // The kernels for matrices start each row on a byte.
  if (description.least_block_bits > 0 &&
      NumElements(shape, 1) * format.bits % 8 != 0) {
    return Widen(format, "the rows do not fill whole bytes", step);
  }
  if (is_plain && op.code == OpCode::FULLY_CONNECTED &&
      format.granularity == Granularity::kAxis) {
    format.granularity = Granularity::kTensor;
    step.fallback = "one scale, as the target takes no more with int4";
  }
  return format;
}

}  // namespace

WeightFormat FitFormat(const Context& context, const Operator& op,
                       const Tensor& weights, int axis, OperatorPlan& step) {
  WeightFormat& wanted = step.treatment.weights;
  wanted.is_symmetric = wanted.is_symmetric ||
                        step.precision != Precision::kWeightOnly ||
                        wanted.block > 0;
  if (wanted.bits == 8 || !weights.is_constant() ||
      weights.num_elements() == 0 ||
      context.OverrideOf(op).level != Level::kNone) {
    return {.granularity = wanted.granularity,
            .is_symmetric = wanted.is_symmetric};
  }
  if (const int block = context.OverrideOf(op).block;
      block > 0 && wanted.block > 0)
    wanted.block = block;
  const Target& target = context.options.target;
  if (wanted.block > 0 && target.Demands(op.code, Limit::kNoBlocks)) {
    wanted.block = 0;
    step.fallback = "no blocks, as the target takes none";
  }
  const WeightFormat format =
      wanted.block > 0 ? FitBlocks(wanted, op, weights.shape, axis, step)
                       : wanted;
  if (format.bits == 8) return format;
  if (step.precision != Precision::kWeightOnly) {
    return FitKernel(format, target, op, weights.shape, step);
  }
  return target.Host(OpCode::DEQUANTIZE, Form::kWeightOnly)
                 .Allows(OpCode::DEQUANTIZE, Form::kInt4)
             ? format
             : Widen(format, "the target cannot dequantize less than 8 bits",
                     step);
}

}  // namespace qcast::planning
