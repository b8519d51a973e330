// Element-wise operators, reductions, and what is made of the two.

#include <algorithm>
#include <bit>
#include <limits>

#include "ir/geometry.h"
#include "kernels/gpu/lowering.h"

namespace qcast::gpu {
namespace {

using enum Formula;

// Of its first input, and its second if it has one.
auto Mapping(Formula formula) {
  return [=](Lowering& l) {
    if (formula >= kEqual && l.node.output().type != ElementType::BOOL) {
      l.Refuse("its output is not bool");
    }
    l.Map({.formula = formula, .clamp = l.clamp()}, l.Input(0),
          l.Input(l.node.has_input(1) ? 1 : 0), l.Output());
  };
}

auto Clamping(Clamp clamp) {
  return [=](Lowering& l) {
    l.Map({.clamp = clamp}, l.Input(0), l.Input(0), l.Output());
  };
}

void LeakyRelu(Lowering& l) {
  l.Map({kLeakyRelu, l.node.attributes().alpha}, l.Input(0), l.Input(0),
        l.Output());
}

void Gelu(Lowering& l) {
  Mapping(l.node.attributes().approximate ? kGeluByTanh : kGelu)(l);
}

void AddAll(Lowering& l) {
  l.Map({}, l.Input(0), l.Input(0), l.Output());
  for (int i = 1; i < std::ssize(l.node.inputs); ++i) {
    l.Map({kAdd}, l.Output(), l.Input(i), l.Output());
  }
}

float StartOf(Reduction reduction) {
  using Limits = std::numeric_limits<float>;
  if (reduction == Reduction::kMax) return Limits::lowest();
  if (reduction == Reduction::kMin) return Limits::max();
  return reduction == Reduction::kProduct ? 1 : 0;
}

// `is_reduced` is by axis of one sample. The result is dense.
void Reduce(Lowering& l, Reduction reduction, const View& input,
            const std::vector<bool>& is_reduced, const View& result,
            bool averages = false) {
  Shape kept = input.shape;
  Shape along(input.rank(), 1);
  for (int axis = 1; axis < input.rank(); ++axis) {
    if (is_reduced[axis - 1]) std::swap(kept[axis], along[axis]);
  }
  ReduceTask task = {.reduction = reduction,
                     .start = StartOf(reduction),
                     .divisor = 1,
                     .parts = 1,
                     .values = input.as<float>(),
                     .line = l.WalkOver<1>(along, {input.strides})};
  const uint32_t length = task.line.count;
  const Strides none(input.rank());
  const Strides dense =
      View::Of(0, 0, kept[0], {kept.begin() + 1, kept.end()}).strides;
  const auto lines = static_cast<int>(result.size() / kept[0]);
  task.walk = l.WalkOver<3>(kept, {input.strides, none, dense});

  // A warp's worth of parts, or about the root of a long line's length.
  constexpr uint32_t kLeastParts = 32;
  if (length > 2 * kLeastParts) {
    task.parts = std::max(kLeastParts, 1U << (std::bit_width(length) / 2));
    const auto parts = static_cast<int>(task.parts);
    std::vector<Strides> views = {input.strides, none, dense};
    for (int64_t& step : views[2]) step *= parts;
    // Neighbouring threads should read neighbouring values.
    const int place = task.line.axes[0].steps[0] == 1 ? input.rank() : 0;
    kept.insert(kept.begin() + place, parts);
    for (int view = 0; view < 3; ++view) {
      views[view].insert(views[view].begin() + place, view == 0 ? 0 : 1);
    }
    task.walk = l.WalkOver<3>(kept, views);
    task.results = l.Scratch({lines, parts}).as<float>();
    l.Emit(task);

    task.values = task.results;
    task.parts = 1;
    task.line = l.WalkOver<1>({parts}, {{1}});
    task.walk = l.WalkOver<3>({result.shape[0] * lines}, {{parts}, {0}, {1}});
  }
  task.divisor = averages ? static_cast<float>(length) : 1;
  task.results = result.as<float>();
  l.Emit(task);
}

auto Reducing(Reduction reduction) {
  return [=](Lowering& l) {
    Reduce(l, reduction, l.Input(0),
           *AxisFlags(l.node.input(0), l.node.input(1)), l.Output(),
           l.node.op->code == OpCode::MEAN);
  };
}

// Along the last axis, which keeps a size of one.
View ReduceRows(Lowering& l, Reduction reduction, const View& input) {
  Shape each = input.each();
  std::vector<bool> is_reduced(each.size());
  is_reduced.back() = true;
  each.back() = 1;
  const View result = l.Scratch(each);
  Reduce(l, reduction, input, is_reduced, result);
  return result;
}

void Softmax(Lowering& l) {
  const bool logarithm = l.node.op->code == OpCode::LOG_SOFTMAX;
  const float beta = logarithm ? 1 : l.node.attributes().beta;
  const View input = l.Input(0);
  const View result = l.Output();
  const View largest = ReduceRows(l, Reduction::kMax, input);
  l.Map({kExpOfDifference, beta}, input, largest, result);
  const View sum = ReduceRows(l, Reduction::kSum, result);
  if (logarithm) l.Map({kSub}, input, largest, result);
  l.Map({logarithm ? kSubLog : kDiv}, result, sum, result);
}

void L2Normalize(Lowering& l) {
  l.Map({kSquare}, l.Input(0), l.Input(0), l.Output());
  l.Map({kDivByNorm}, l.Input(0), ReduceRows(l, Reduction::kSum, l.Output()),
        l.Output());
}

}  // namespace

std::vector<Rule> ArithmeticRules() {
  using enum OpCode;
  return {{ABS, Mapping(kAbs)},
          {CEIL, Mapping(kCeil)},
          {COS, Mapping(kCos)},
          {ELU, Mapping(kElu)},
          {EXP, Mapping(kExp)},
          {FLOOR, Mapping(kFloor)},
          {GELU, Gelu},
          {HARD_SWISH, Mapping(kHardSwish)},
          {LEAKY_RELU, LeakyRelu},
          {LOG, Mapping(kLog)},
          {LOGISTIC, Mapping(kLogistic)},
          {NEG, Mapping(kNeg)},
          {RELU, Clamping({0})},
          {RELU6, Clamping({0, 6})},
          {RELU_0_TO_1, Clamping({0, 1})},
          {RELU_N1_TO_1, Clamping({-1, 1})},
          {ROUND, Mapping(kRound)},
          {RSQRT, Mapping(kRsqrt)},
          {SIGN, Mapping(kSign)},
          {SIN, Mapping(kSin)},
          {SQRT, Mapping(kSqrt)},
          {SQUARE, Mapping(kSquare)},
          {TANH, Mapping(kTanh)},
          {ADD, Mapping(kAdd)},
          {ADD_N, AddAll},
          {SUB, Mapping(kSub)},
          {MUL, Mapping(kMul)},
          {DIV, Mapping(kDiv)},
          {POW, Mapping(kPow)},
          {MAXIMUM, Mapping(kMaximum)},
          {MINIMUM, Mapping(kMinimum)},
          {PRELU, Mapping(kPrelu)},
          {SQUARED_DIFFERENCE, Mapping(kSquaredDifference)},
          {EQUAL, Mapping(kEqual)},
          {NOT_EQUAL, Mapping(kNotEqual)},
          {LESS, Mapping(kLess)},
          {LESS_EQUAL, Mapping(kLessEqual)},
          {GREATER, Mapping(kGreater)},
          {GREATER_EQUAL, Mapping(kGreaterEqual)},
          {MEAN, Reducing(Reduction::kSum)},
          {SUM, Reducing(Reduction::kSum)},
          {REDUCE_PROD, Reducing(Reduction::kProduct)},
          {REDUCE_MAX, Reducing(Reduction::kMax)},
          {REDUCE_MIN, Reducing(Reduction::kMin)},
          {SOFTMAX, Softmax},
          {LOG_SOFTMAX, Softmax},
          {L2_NORMALIZATION, L2Normalize}};
}

}  // namespace qcast::gpu
