// The nearest form of the wanted weights that the target's kernels get right.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {
namespace {

// LiteRT's own kernel for blocks gives only the bias with fewer.
constexpr int kLeastBlockRows = 4;

class Fitter {
 public:
  Fitter(const Context& context, const Operator& op, const Tensor& weights,
         OperatorPlan& step)
      : target_(context.options.target),
        op_(op),
        description_(FindDescription(op.code)),
        weights_(weights),
        step_(step),
        format_(step.treatment.weights) {}

  WeightFormat Run(bool has_rows) {
    if (format_.block > 0) FitBlocks(has_rows);
    if (format_.bits == 8) return format_;
    if (step_.precision != Precision::kWeightOnly) {
      FitKernel();
    } else if (!target_.Host(OpCode::DEQUANTIZE, Form::kWeightOnly)
                    .Allows(OpCode::DEQUANTIZE, Form::kInt4)) {
      Widen("the target cannot dequantize less than 8 bits");
    }
    return format_;
  }

 private:
  void Note(const std::string& instead, const std::string& reason) {
    step_.fallback = absl::StrCat(instead, ", as ", reason);
  }

  void Widen(const std::string& reason) {
    format_.bits = 8;
    format_.block = 0;
    Note("int8", reason);
  }

  void DropBlocks(const std::string& reason) {
    format_.block = 0;
    Note("no blocks", reason);
  }

  void FitBlocks(bool has_rows) {
    constexpr int kLeast = WeightFormat::kLeastBlock;
    const bool is_hybrid = step_.precision == Precision::kHybrid;
    if (step_.precision == Precision::kInteger) {
      DropBlocks("operators with integer activations take none");
    } else if (!has_rows ||
               (is_hybrid && description_->least_block_bits == 0)) {
      DropBlocks("only FULLY_CONNECTED and tables take them");
    } else if (weights_.shape[1] % kLeast != 0) {
      Widen(absl::StrCat("the length of the rows is no multiple of ", kLeast));
    } else if (is_hybrid && op_.code == OpCode::FULLY_CONNECTED &&
               weights_.shape[0] < kLeastBlockRows) {
      Widen(absl::StrCat("blocks need at least ", kLeastBlockRows, " outputs"));
    }
    if (format_.block == 0) return;
    const int wanted = format_.block;
    format_.block = std::min(wanted, weights_.shape[1]);
    while (weights_.shape[1] % format_.block != 0) format_.block -= kLeast;
    if (format_.block != wanted) {
      Note(absl::StrCat("blocks of ", format_.block),
           absl::StrCat(wanted, " does not divide the length of the rows"));
    }
    if (is_hybrid && format_.bits < description_->least_block_bits) {
      step_.precision = Precision::kWeightOnly;
      Note("weight-only", "LiteRT has no hybrid kernel for int2 in blocks");
    }
  }

  void FitKernel() {
    const bool is_integer = step_.precision == Precision::kInteger;
    const bool is_int16 = is_integer && step_.activations.bits() == 16;
    const Target& host = target_.Host(
        op_.code, is_integer ? FormOf(step_.activations) : Form::kHybrid);
    const bool is_plain = host.Demands(op_.code, Limit::kPlainInt4);
    if (description_->versions.int4 == 0 ||
        !host.Allows(op_.code, Form::kInt4) ||
        (is_int16 && (is_plain || description_->int16_needs_wide_weights))) {
      Widen("the target has no such kernel for less than 8 bits");
      return;
    }
    if (format_.bits == 2 && (description_->versions.int2 == 0 || is_plain)) {
      format_.bits = 4;
      Note("int4", "the target has no such kernel for int2");
    }
    // The kernels for matrices start each row on a byte.
    if (description_->least_block_bits > 0 &&
        NumElements(weights_.shape, 1) * format_.bits % 8 != 0) {
      Widen("the rows do not fill whole bytes");
    } else if (is_plain && op_.code == OpCode::FULLY_CONNECTED &&
               format_.granularity == Granularity::kAxis) {
      format_.granularity = Granularity::kTensor;
      Note("one scale", "the target takes no more with int4");
    }
  }

  const Target& target_;
  const Operator& op_;
  const OpDescription* description_;
  const Tensor& weights_;
  OperatorPlan& step_;
  WeightFormat format_;
};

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
  return Fitter(context, op, weights, step)
      .Run(weights.rank() == 2 && axis == 0);
}

}  // namespace qcast::planning
