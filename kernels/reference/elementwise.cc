// Operators that compute each element on its own.

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <numbers>

#include "kernels/loops.h"
#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

template <typename Formula>
absl::Status Map(const Node& node, const Formula& formula) {
  std::ranges::transform(node.input(0).floats(), node.output().as<float>(),
                         formula);
  return absl::OkStatus();
}

template <auto kFormula>
absl::Status Unary(const Node& node) {
  return Map(node, kFormula);
}

// Integers are computed in 128 bits, where no operand can overflow, and then
// wrap to their type.
template <typename T>
using Wide = std::conditional_t<std::is_integral_v<T>, __int128_t, T>;

template <auto kFormula>
absl::Status NumericUnary(const Node& node) {
  return VisitArithmetic(node.input(0).type, [&]<typename T>(T) {
    for (int64_t i = 0; i < node.output().size(); ++i) {
      node.output().as<T>()[i] =
          static_cast<T>(kFormula(Wide<T>{node.input(0).as<T>()[i]}));
    }
  });
}

template <auto kFormula>
absl::Status Binary(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Range clamp, FusedClamp(node.attributes()));
  return VisitArithmetic(node.input(0).type, [&]<typename T>(T) {
    BinaryLoop(node).ForEach([&](const auto& at) {
      auto value =
          static_cast<T>(kFormula(Wide<T>{node.input(0).as<T>()[at[1]]},
                                  Wide<T>{node.input(1).as<T>()[at[2]]}));
      if (value < clamp.min) value = static_cast<T>(clamp.min);
      if (value > clamp.max) value = static_cast<T>(clamp.max);
      node.output().as<T>()[at[0]] = value;
    });
  });
}

absl::Status Multiply(const Node& node) {
  using Complex = std::complex<float>;
  if (node.output().type != ElementType::COMPLEX64) {
    return Binary<std::multiplies{}>(node);
  }
  BinaryLoop(node).ForEach([&](const auto& at) {
    node.output().as<Complex>()[at[0]] =
        node.input(0).as<Complex>()[at[1]] * node.input(1).as<Complex>()[at[2]];
  });
  return absl::OkStatus();
}

absl::Status Angle(const Node& node) {
  BinaryLoop(node).ForEach([&](const auto& at) {
    node.output().as<float>()[at[0]] = std::atan2(
        node.input(0).as<float>()[at[1]], node.input(1).as<float>()[at[2]]);
  });
  return absl::OkStatus();
}

template <auto kFormula>
absl::Status Division(const Node& node) {
  QCAST_REQUIRE(node.input(1).type == ElementType::FLOAT32 ||
                    std::ranges::count(node.input(1).Ints(), 0) == 0,
                "it divides an integer by zero");
  return Binary<kFormula>(node);
}

template <typename Relation>
absl::Status Compare(const Node& node) {
  QCAST_REQUIRE(node.output().type == ElementType::BOOL,
                "its output is not bool");
  return VisitArithmetic(node.input(0).type, [&]<typename T>(T) {
    BinaryLoop(node).ForEach([&](const auto& at) {
      node.output().as<uint8_t>()[at[0]] = Relation()(
          node.input(0).as<T>()[at[1]], node.input(1).as<T>()[at[2]]);
    });
  });
}

absl::Status AddAll(const Node& node) {
  const Operand& output = node.output();
  return VisitArithmetic(output.type, [&]<typename T>(T) {
    std::fill_n(output.as<T>(), output.size(), 0);
    for (const Operand* input : node.inputs) {
      const StridedLoop<2> loop(output.shape,
                                {StridesOf(output.shape),
                                 BroadcastStrides(input->shape, output.shape)});
      loop.ForEach([&](const auto& at) {
        T& sum = output.as<T>()[at[0]];
        sum = static_cast<T>(Wide<T>{sum} + input->as<T>()[at[1]]);
      });
    }
  });
}

absl::Status LeakyRelu(const Node& node) {
  const auto alpha = node.attributes().alpha;
  return Map(node, [&](float x) { return x > 0 ? x : alpha * x; });
}

absl::Status Gelu(const Node& node) {
  if (!node.attributes().approximate) {
    return Map(node, [](float x) {
      return 0.5F * x * std::erfc(-x / std::numbers::sqrt2_v<float>);
    });
  }
  return Map(node, [](float x) {
    const float slope = std::sqrt(2 / std::numbers::pi_v<float>);
    return 0.5F * x * (1 + std::tanh(slope * (x + 0.044715F * x * x * x)));
  });
}

constexpr auto kFloorDivide = []<typename T>(T a, T b) -> T {
  if constexpr (std::is_floating_point_v<T>) {
    return std::floor(a / b);
  } else {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  }
};

constexpr auto kFloorRemainder = []<typename T>(T a, T b) -> T {
  if constexpr (std::is_floating_point_v<T>) {
    const T rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  } else {
    return a - b * kFloorDivide(a, b);
  }
};

constexpr auto kPower = []<typename T>(T base, T exponent) -> T {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    uint64_t result = 1;
    for (auto factor = static_cast<uint64_t>(base); exponent > 0;
         exponent /= 2, factor *= factor) {
      if (exponent % 2 == 1) result *= factor;
    }
    return static_cast<int64_t>(result);
  }
};

}  // namespace

std::vector<Entry> ElementwiseKernels() {
  using enum OpCode;
  // clang-format off
  return {
      {ADD, Binary<std::plus{}>},
      {SUB, Binary<std::minus{}>},
      {MUL, Multiply},
      {DIV, Division<std::divides{}>},
      {FLOOR_DIV, Division<kFloorDivide>},
      {FLOOR_MOD, Division<kFloorRemainder>},
      {POW, Binary<kPower>},
      {ATAN2, Angle},
      {SQUARED_DIFFERENCE, Binary<[](auto a, auto b) { return kPower(a - b, decltype(a){2}); }>},
      {MAXIMUM, Binary<[](auto a, auto b) { return b < a ? a : b; }>},
      {MINIMUM, Binary<[](auto a, auto b) { return a < b ? a : b; }>},
      {PRELU, Binary<[](auto x, auto alpha) { return x < 0 ? alpha * x : x; }>},
      {LOGICAL_AND, Binary<std::logical_and{}>},
      {LOGICAL_OR, Binary<std::logical_or{}>},
      {ADD_N, AddAll},
      {EQUAL, Compare<std::equal_to<>>},
      {NOT_EQUAL, Compare<std::not_equal_to<>>},
      {LESS, Compare<std::less<>>},
      {LESS_EQUAL, Compare<std::less_equal<>>},
      {GREATER, Compare<std::greater<>>},
      {GREATER_EQUAL, Compare<std::greater_equal<>>},
      {ABS, NumericUnary<[](auto x) { return x < 0 ? -x : x; }>},
      {NEG, NumericUnary<std::negate{}>},
      {SQUARE, NumericUnary<[](auto x) { return x * x; }>},
      {SIGN, NumericUnary<[](auto x) { return (0 < x) - (x < 0); }>},
      {ZEROS_LIKE, NumericUnary<[](auto) { return 0; }>},
      {LOGICAL_NOT, NumericUnary<std::logical_not{}>},
      {RELU, Unary<[](float x) { return std::max(x, 0.0F); }>},
      {RELU6, Unary<[](float x) { return std::clamp(x, 0.0F, 6.0F); }>},
      {RELU_N1_TO_1, Unary<[](float x) { return std::clamp(x, -1.0F, 1.0F); }>},
      {RELU_0_TO_1, Unary<[](float x) { return std::clamp(x, 0.0F, 1.0F); }>},
      {HARD_SWISH, Unary<[](float x) { return x * std::clamp(x + 3, 0.0F, 6.0F) / 6; }>},
      {ELU, Unary<[](float x) { return x < 0 ? std::expm1(x) : x; }>},
      {LOGISTIC, Unary<[](float x) { return 1 / (1 + std::exp(-x)); }>},
      {TANH, Unary<[](float x) { return std::tanh(x); }>},
      {EXP, Unary<[](float x) { return std::exp(x); }>},
      {LOG, Unary<[](float x) { return std::log(x); }>},
      {SQRT, Unary<[](float x) { return std::sqrt(x); }>},
      {RSQRT, Unary<[](float x) { return 1 / std::sqrt(x); }>},
      {SIN, Unary<[](float x) { return std::sin(x); }>},
      {COS, Unary<[](float x) { return std::cos(x); }>},
      {FLOOR, Unary<[](float x) { return std::floor(x); }>},
      {CEIL, Unary<[](float x) { return std::ceil(x); }>},
      {ROUND, Unary<[](float x) { return std::nearbyint(x); }>},
      {LEAKY_RELU, LeakyRelu},
      {GELU, Gelu},
  };
  // clang-format on
}

}  // namespace qcast::reference
