// Element-wise operators on one activation. Each has a formula for one code,
// which fills a table of all codes.

#include <cmath>
#include <functional>
#include <numbers>

#include "kernels/reference/integer/codes.h"
#include "kernels/reference/integer/kernels.h"
#include "kernels/reference/integer/tables.h"

namespace qcast::integer {
namespace {

using enum OpCode;

// From the input's steps to the output's, which need not be in range.
using Formula = std::function<int32_t(int32_t)>;
using Curve = std::function<float(float)>;

// Multiplies by one factor from zero on, and by another below.
absl::StatusOr<Formula> Bend(double above, double below) {
  QCAST_ASSIGN_OR_RETURN(const Multiplier upper, Multiplier::Of(above));
  QCAST_ASSIGN_OR_RETURN(const Multiplier lower, Multiplier::Of(below));
  return [=](int32_t x) { return (x >= 0 ? upper : lower).Apply(x); };
}

absl::StatusOr<Formula> Absolute(double ratio) {
  QCAST_ASSIGN_OR_RETURN(const Multiplier multiplier, Multiplier::Of(ratio));
  return [=](int32_t x) { return multiplier.Apply(std::abs(x)); };
}

// x times a gate that rises from 0 to 1 over [-3, 3], all in 16 bits.
absl::StatusOr<Formula> HardSwish(const Node& node) {
  if (IsInt16(node.input(0))) return Formula();
  const float fine_scale = Scale(node.input(0)) / 128;
  QCAST_ASSIGN_OR_RETURN(const Multiplier output,
                         Multiplier::Of(fine_scale / Scale(node.output())));
  QCAST_ASSIGN_OR_RETURN(const Multiplier gate,
                         Multiplier::Of(fine_scale / (3.0F / 32768)));
  QCAST_REQUIRE(output.exponent <= 0,
                "its input's scale is 128 times its output's, or more");
  return [=](int32_t steps) {
    const auto x = static_cast<int16_t>(steps * 128);
    // The last doubling waits, so that only it can saturate the result.
    const int late = std::clamp(gate.exponent, 0, 1);
    const int early = std::max(gate.exponent - 1, 0);
    const int64_t scaled = fixed_point::Multiply(
        Saturate<int16_t>(int64_t{x} << early), gate.ShortFraction());
    const int64_t ramp = ShiftRight(Saturate<int16_t>(scaled << late),
                                    std::max(-gate.exponent, 0));
    const int64_t gated = (ramp + 32768) / 2 *
                          fixed_point::Multiply(x, output.ShortFraction()) /
                          32768;
    return static_cast<int32_t>(ShiftRight(gated, -output.exponent));
  };
}

// The curve at each code in 8 bits, and as a Polyline in 16.
Formula Sample(const Node& node, const Curve& curve) {
  const Operand& input = node.input(0);
  const float output_scale = Scale(node.output());
  if (!IsInt16(input)) {
    return [=, scale = Scale(input)](int32_t steps) {
      return ToInt(std::round(curve(scale * static_cast<float>(steps)) *
                              (1 / output_scale)));
    };
  }
  return [line = Polyline(curve, Scale(input), ZeroPoint(input), output_scale),
          zero_point = ZeroPoint(input)](int32_t steps) {
    return line(static_cast<int16_t>(steps + zero_point));
  };
}

Formula Sigmoid(const Node& node) {
  const bool is_tanh = node.op->code == TANH;
  if (!IsInt16(node.input(0))) {
    return Sample(node, [is_tanh](float x) {
      return is_tanh ? std::tanh(x) : 1 / (1 + std::exp(-x));
    });
  }
  if (PowerOfTwo(Scale(node.output())) != -15) return {};
  double scale = Scale(node.input(0));
  if (const std::optional<int> power = PowerOfTwo(Scale(node.input(0)));
      power == -12 || (is_tanh && power == -11)) {
    scale = std::ldexp(1, *power);
  }
  // The factor to the table's steps is cut to 15 bits.
  double factor = scale * kSigmoidStepsPerUnit;
  int bits = 0;
  for (; factor <= INT16_MAX / 2.0 && bits <= 30; ++bits) factor *= 2;
  return [=, whole = int64_t{ToInt(factor)}](int32_t x) {
    const int64_t steps = (x * whole + (int64_t{1} << bits) / 2) >> bits;
    return is_tanh ? TableTanh(steps) : TableLogistic(steps);
  };
}

Curve Gelu(bool approximate) {
  if (!approximate) {
    return [](float x) {
      return 0.5F * x * std::erfc(x * (-std::numbers::sqrt2_v<float> / 2));
    };
  }
  return [](float x) {
    constexpr auto kSlope =
        static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
    return 0.5F * x * (1 + std::tanh(kSlope * (x + 0.044715F * x * x * x)));
  };
}

Formula Logarithm(const Node& node) {
  const Operand& output = node.output();
  const float lowest =
      output.quantization->Dequantize(CodeRange::Of(output).min);
  return Sample(node, [=](float x) { return x > 0 ? std::log(x) : lowest; });
}

absl::StatusOr<Formula> ReciprocalRoot(const Node& node, Runtime runtime) {
  const float output_scale = Scale(node.output());
  if (IsInt16(node.input(0)) && runtime == Runtime::kLiteRt) {
    return Sample(node, [=](float x) {
      return x > 0 ? 1 / std::sqrt(x) : INT16_MAX * output_scale;
    });
  }
  const float scale = Scale(node.input(0));
  const double divisor = runtime == Runtime::kMicro
                             ? std::sqrt(double{scale}) * output_scale
                             : std::sqrt(scale) * output_scale;
  QCAST_ASSIGN_OR_RETURN(const Multiplier multiplier,
                         Multiplier::Of(1 / divisor));
  return [=](int32_t x) {
    constexpr int kBits = 20;
    if (x <= 0) return INT32_MAX;
    return multiplier.Shifted(-kBits).Apply(
        fixed_point::ReciprocalRoot(x).Shifted(kBits).Apply(1));
  };
}

// Empty if there is none for these types.
absl::StatusOr<Formula> FormulaOf(const Node& node, Runtime runtime) {
  const float input = Scale(node.input(0));
  const float output = Scale(node.output());
  const double ratio = Ratio(runtime, input, 1, output);
  switch (node.op->code) {
    case QUANTIZE:
      return Bend(double{input} / output, double{input} / output);
    case LEAKY_RELU:
      return Bend(ratio,
                  Ratio(runtime, input, node.attributes().alpha, output));
    case ABS:
      return Absolute(ratio);
    case HARD_SWISH:
      return HardSwish(node);
    case LOGISTIC:
    case TANH:
      return Sigmoid(node);
    case GELU:
      return Sample(node, Gelu(node.attributes().approximate));
    case ELU:
      return Sample(node, [](float x) { return x < 0 ? std::expm1(x) : x; });
    case EXP:
      return Sample(node, [](float x) { return std::exp(x); });
    case LOG:
      return Logarithm(node);
    case SQRT:
      // It cuts off the fraction.
      return [=](int32_t x) {
        return ToInt(std::sqrt(input * static_cast<float>(x)) / output);
      };
    case RSQRT:
      return ReciprocalRoot(node, runtime);
    default:
      return Bend(ratio, ratio);
  }
}

Range Bounds(OpCode code) {
  // clang-format off
  switch (code) {
    case RELU: return {0, Range::kInfinity};
    case RELU6: return {0, 6};
    case RELU_N1_TO_1: return {-1, 1};
    case RELU_0_TO_1: return {0, 1};
    default: return Range::All();
  }
  // clang-format on
}

// code_for(code) gives the output's code.
Kernel Tabulate(const Node& node, const Formula& code_for) {
  const CodeRange codes = CodeRange::Of(node.input(0));
  std::vector<int16_t> table(codes.max - codes.min + 1);
  for (int32_t code = codes.min; code <= codes.max; ++code) {
    table[code - codes.min] = static_cast<int16_t>(code_for(code));
  }
  return [table = std::move(table), codes](const Node& node) {
    const int16_t* by_code = table.data() - codes.min;
    VisitCodes(node.input(0), [&]<typename In>(In) {
      VisitCodes(node.output(), [&]<typename Out>(Out) {
        const In* input = node.input(0).as<In>();
        std::transform(
            input, input + node.output().size(), node.output().as<Out>(),
            [by_code](In code) { return static_cast<Out>(by_code[code]); });
      });
    });
    return absl::OkStatus();
  };
}

Kernel RefuseNegatives(Kernel kernel) {
  return [kernel = std::move(kernel)](const Node& node) {
    QCAST_REQUIRE(std::ranges::min(Steps(node.input(0))) >= 0,
                  "its input is negative, which LiteRT refuses");
    return kernel(node);
  };
}

}  // namespace

Prepared PrepareUnary(const Node& node, Runtime runtime) {
  const Operand& input = node.input(0);
  const Operand& output = node.output();
  const OpCode code = node.op->code;
  if (code != QUANTIZE && input.type != output.type) return Kernel();
  if (code == RELU6 && runtime == Runtime::kMicro) {
    // Micro passes the input's codes on.
    const CodeRange range = CodeRange::Of(input, Bounds(code));
    return Tabulate(node, [&](int32_t x) { return range.Clamp(x); });
  }
  QCAST_ASSIGN_OR_RETURN(const Formula formula, FormulaOf(node, runtime));
  if (!formula) return Kernel();
  const CodeRange range = CodeRange::Of(output, Bounds(code));
  const Kernel kernel = Tabulate(node, [&](int32_t x) {
    return range.Clamp(int64_t{formula(x - ZeroPoint(input))} +
                       ZeroPoint(output));
  });
  return code == SQRT || code == RSQRT ? RefuseNegatives(kernel) : kernel;
}

}  // namespace qcast::integer
