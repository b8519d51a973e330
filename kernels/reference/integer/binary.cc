// Element-wise operators on two activations.

#include <array>
#include <bit>
#include <functional>

#include "kernels/loops.h"
#include "kernels/reference/integer/codes.h"
#include "kernels/reference/integer/kernels.h"

namespace qcast::integer {
namespace {

using enum OpCode;

// formula(a, b) for the steps of each pair of inputs.
template <typename Formula>
Ints Combine(const Node& node, const Formula& formula) {
  const Ints first = Steps(node.input(0));
  const Ints second = Steps(node.input(1));
  Ints results(node.output().size());
  BinaryLoop(node).ForEach([&](const auto& at) {
    results[at[0]] = formula(first[at[1]], second[at[2]]);
  });
  return results;
}

// For a formula that gives the output's steps.
template <typename Formula>
Kernel MakeKernel(const Node& node, Formula formula) {
  return [formula, range = CodeRange::Fused(node)](const Node& node) {
    StoreSteps(Combine(node, formula), range, node.output());
    return absl::OkStatus();
  };
}

int32_t WrappedProduct(int64_t a, int64_t b) {
  return static_cast<int32_t>(a * b);
}

// Brings both inputs to one scale, `bits` finer than twice the coarser one.
struct CommonScale {
  static absl::StatusOr<CommonScale> Of(const Node& node, int bits) {
    const double unit =
        2 * double{std::max(Scale(node.input(0)), Scale(node.input(1)))};
    CommonScale common = {.scale = unit / (1 << bits), .bits = bits};
    for (const int side : {0, 1}) {
      QCAST_ASSIGN_OR_RETURN(common.multipliers[side],
                             Multiplier::Of(Scale(node.input(side)) / unit));
    }
    return common;
  }

  int32_t operator()(int side, int32_t steps) const {
    return multipliers[side].Apply(steps << bits);
  }

  double scale;
  int bits;
  std::array<Multiplier, 2> multipliers;
};

// LiteRT only shifts int16 inputs whose scales are powers of two, if one is the
// output's and the other no coarser.
std::optional<std::array<int, 2>> PlainShifts(const Node& node) {
  const std::optional<int> output = PowerOfTwo(Scale(node.output()));
  std::array<int, 2> shifts{};
  for (const int side : {0, 1}) {
    const std::optional<int> input = PowerOfTwo(Scale(node.input(side)));
    if (!IsInt16(node.input(side)) || !input || !output || *input > *output) {
      return std::nullopt;
    }
    shifts[side] = std::min(*output - *input, 31);
  }
  const bool is_allowed = node.attributes().pot_scale_int16;
  if (!is_allowed || std::ranges::min(shifts) > 0) return std::nullopt;
  return shifts;
}

Prepared PrepareAdd(const Node& node, Runtime runtime) {
  const int sign = node.op->code == SUB ? -1 : 1;
  if (const auto shifts = PlainShifts(node);
      shifts && runtime == Runtime::kLiteRt) {
    return MakeKernel(node, [sign, shifts = *shifts](int32_t a, int32_t b) {
      return static_cast<int32_t>(ShiftRight(a, shifts[0]) +
                                  sign * ShiftRight(b, shifts[1]));
    });
  }
  const bool is_wide = IsInt16(node.input(0)) || IsInt16(node.input(1));
  QCAST_ASSIGN_OR_RETURN(const CommonScale common,
                         CommonScale::Of(node, is_wide ? 15 : 20));
  QCAST_ASSIGN_OR_RETURN(const Multiplier output,
                         Multiplier::Of(common.scale / Scale(node.output())));
  return MakeKernel(node, [=](int32_t a, int32_t b) {
    return output.Apply(common(0, a) + sign * common(1, b));
  });
}

Prepared PrepareSquaredDifference(const Node& node) {
  const bool is_wide = IsInt16(node.input(0)) || IsInt16(node.input(1));
  QCAST_ASSIGN_OR_RETURN(const CommonScale common,
                         CommonScale::Of(node, is_wide ? 0 : 7));
  QCAST_ASSIGN_OR_RETURN(
      const Multiplier output,
      Multiplier::Of(common.scale * common.scale / Scale(node.output())));
  return MakeKernel(node, [=](int32_t a, int32_t b) {
    const int32_t difference = common(0, a) - common(1, b);
    return output.Apply(WrappedProduct(difference, difference));
  });
}

Prepared PrepareMultiply(const Node& node, Runtime runtime) {
  QCAST_ASSIGN_OR_RETURN(
      const Multiplier multiplier,
      Multiplier::Of(Ratio(runtime, Scale(node.input(0)), Scale(node.input(1)),
                           Scale(node.output()))));
  return MakeKernel(node, [=](int32_t a, int32_t b) {
    return multiplier.Apply(WrappedProduct(a, b));
  });
}

Prepared PrepareDivide(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(
      const Multiplier multiplier,
      Multiplier::Of(Scale(node.input(0)) /
                     (Scale(node.input(1)) * Scale(node.output()))));
  const Kernel divide = MakeKernel(node, [=](int32_t a, int32_t b) {
    if (b < 0) a = -a;
    const Multiplier inverse = fixed_point::Reciprocal(std::abs(b));
    // The dividend first moves up as far as it can.
    const int room =
        std::countl_zero(static_cast<uint32_t>(a < 0 ? ~a : a)) - 1;
    return multiplier.Shifted(inverse.exponent - room)
        .Apply(fixed_point::Multiply(a << room, inverse.fraction));
  });
  return [divide](const Node& node) {
    QCAST_REQUIRE(std::ranges::count(Steps(node.input(1)), 0) == 0,
                  "a divisor has been quantized to zero, which LiteRT refuses");
    return divide(node);
  };
}

Prepared PreparePrelu(const Node& node, Runtime runtime) {
  const float input = Scale(node.input(0));
  const float output = Scale(node.output());
  QCAST_ASSIGN_OR_RETURN(const Multiplier above,
                         Multiplier::Of(Ratio(runtime, input, 1, output)));
  QCAST_ASSIGN_OR_RETURN(
      const Multiplier below,
      Multiplier::Of(Ratio(runtime, input, Scale(node.input(1)), output)));
  return MakeKernel(node, [=](int32_t x, int32_t alpha) {
    return x >= 0 ? above.Apply(x) : below.Apply(WrappedProduct(x, alpha));
  });
}

// It picks a code, whatever the scales are.
Kernel PrepareExtreme(const Node& node) {
  const int32_t output = ZeroPoint(node.output());
  return MakeKernel(node,
                    [first = ZeroPoint(node.input(0)) - output,
                     second = ZeroPoint(node.input(1)) - output,
                     largest = node.op->code == MAXIMUM](int32_t a, int32_t b) {
                      return largest ? std::max(a + first, b + second)
                                     : std::min(a + first, b + second);
                    });
}

std::function<bool(int32_t, int32_t)> Relation(OpCode code) {
  // clang-format off
  switch (code) {
    case EQUAL: return std::equal_to();
    case NOT_EQUAL: return std::not_equal_to();
    case LESS: return std::less();
    case LESS_EQUAL: return std::less_equal();
    case GREATER: return std::greater();
    case GREATER_EQUAL: return std::greater_equal();
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace

Prepared PrepareBinary(const Node& node, Runtime runtime) {
  // clang-format off
  switch (node.op->code) {
    case ADD: case SUB: return PrepareAdd(node, runtime);
    case MUL: return PrepareMultiply(node, runtime);
    case DIV: return PrepareDivide(node);
    case SQUARED_DIFFERENCE: return PrepareSquaredDifference(node);
    case PRELU: return PreparePrelu(node, runtime);
    default: return PrepareExtreme(node);
  }
  // clang-format on
}

// Both sides become real values in steps of 1/256, except that int16 is put in
// order by its codes.
Prepared PrepareComparison(const Node& node, Runtime /*runtime*/) {
  const auto relation = Relation(node.op->code);
  if (!relation) return Kernel();
  const bool by_codes = IsInt16(node.input(0)) && IsInt16(node.input(1)) &&
                        node.op->code != EQUAL && node.op->code != NOT_EQUAL;
  std::array<Multiplier, 2> multipliers;
  for (const int side : {0, 1}) {
    QCAST_ASSIGN_OR_RETURN(multipliers[side],
                           Multiplier::Of(Scale(node.input(side))));
  }
  return [=](const Node& node) {
    const auto value = [&](int side, int32_t steps) {
      return by_codes ? steps + ZeroPoint(node.input(side))
                      : multipliers[side].Apply(steps * 256);
    };
    std::ranges::copy(Combine(node,
                              [&](int32_t a, int32_t b) {
                                return relation(value(0, a), value(1, b));
                              }),
                      node.output().as<uint8_t>());
    return absl::OkStatus();
  };
}

}  // namespace qcast::integer
