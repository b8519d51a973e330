#include <cmath>
#include <map>
#include <numbers>

#include "kernels/backward/rules.h"
#include "kernels/loops.h"

namespace qcast {
namespace {

absl::StatusOr<Array> Identity(const Node& /*node*/, int /*input*/,
                               const Array& gradient) {
  return gradient;
}

template <typename Slope>
Array Map(const Node& node, const Array& gradient, const Slope& slope) {
  Array result = Array::Floats(gradient.shape);
  const float* x = node.input(0).as<float>();
  const float* y = node.output().as<float>();
  const float* given = gradient.as<float>();
  float* results = result.as<float>();
  const int64_t count = node.output().size();
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) results[i] = given[i] * slope(x[i], y[i]);
  return result;
}

// `kSlope` takes an input and its result.
template <auto kSlope>
absl::StatusOr<Array> Unary(const Node& node, int /*input*/,
                            const Array& gradient) {
  return Map(node, gradient, kSlope);
}

absl::StatusOr<Array> LeakyRelu(const Node& node, int /*input*/,
                                const Array& gradient) {
  const float alpha = node.attributes().alpha;
  return Map(node, gradient,
             [=](float x, float /*y*/) { return x > 0 ? 1 : alpha; });
}

// Sums over the axes along which the input was broadcast.
template <typename Slope>
Array Reduce(const Node& node, int input, const Array& gradient,
             const Slope& slope) {
  const StridedLoop<3> loop = BinaryLoop(node);
  const int64_t length = loop.length();
  Array result = Array::Zeros(node.input(input).shape);
  loop.ForEachRun([&](const auto& at) {
    const float* given = gradient.as<float>() + at[0];
    const float* a = node.input(0).as<float>() + at[1];
    const float* b = node.input(1).as<float>() + at[2];
    float* sums = result.as<float>() + at[1 + input];
    if (loop.step(1) == 1 && loop.step(2) == 1) {
#pragma omp simd
      for (int64_t i = 0; i < length; ++i)
        sums[i] += given[i] * slope(a[i], b[i]);
      return;
    }
    for (int64_t i = 0; i < length; ++i) {
      sums[i * loop.step(1 + input)] +=
          given[i] * slope(a[i * loop.step(1)], b[i * loop.step(2)]);
    }
  });
  return result;
}

// Each slope takes both inputs.
template <auto kLeft, auto kRight>
absl::StatusOr<Array> Binary(const Node& node, int input,
                             const Array& gradient) {
  return input == 0 ? Reduce(node, 0, gradient, kLeft)
                    : Reduce(node, 1, gradient, kRight);
}

constexpr auto kOne = [](float, float) { return 1.0F; };
constexpr auto kMinusOne = [](float, float) { return -1.0F; };
constexpr auto kIsBelow = [](float a, float b) { return a < b ? 1.0F : 0; };
constexpr auto kIsNotBelow = [](float a, float b) { return a < b ? 0 : 1.0F; };
constexpr auto kIsUnclipped = [](float x, float y) {
  return x == y ? 1.0F : 0;
};

absl::StatusOr<Array> Add(const Node& node, int input, const Array& gradient) {
  return node.input(input).shape == gradient.shape
             ? gradient
             : Reduce(node, input, gradient, kOne);
}

constexpr auto kHardSwish = [](float x, float /*y*/) {
  const float inside = x * (1.0F / 3) + 0.5F;
  const float above = x < 3 ? inside : 1;
  return x > -3 ? above : 0;
};

// The result over the input is the normal distribution's integral.
constexpr auto kGelu = [](float x, float y) {
  constexpr float kDensity =
      std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  return x == 0 ? 0.5F : y / x + x * kDensity * std::exp(-x * x / 2);
};

// Zero in place of an infinite slope.
float Inverse(float x) { return x != 0 ? 1 / x : 0; }

}  // namespace

GradientRule FindElementwiseRule(OpCode code) {
  using enum OpCode;
  // clang-format off
  static const auto* const rules = new std::map<OpCode, GradientRule>{
      {ADD, Add},
      {SUB, Binary<kOne, kMinusOne>},
      {MUL, Binary<[](float, float b) { return b; }, [](float a, float) { return a; }>},
      {DIV, Binary<[](float, float b) { return Inverse(b); }, [](float a, float b) { return -a * Inverse(b * b); }>},
      {SQUARED_DIFFERENCE, Binary<[](float a, float b) { return 2 * (a - b); }, [](float a, float b) { return 2 * (b - a); }>},
      {POW, Binary<[](float a, float b) { return b * std::pow(a, b) * Inverse(a); }, [](float a, float b) { return (a > 0) ? std::pow(a, b) * std::log(a) : 0; }>},
      {MAXIMUM, Binary<kIsNotBelow, kIsBelow>},
      {MINIMUM, Binary<kIsBelow, kIsNotBelow>},
      {PRELU, Binary<[](float x, float alpha) { return x < 0 ? alpha : 1; }, [](float x, float) { return x < 0 ? x : 0; }>},
      {RELU, Unary<kIsUnclipped>},
      {RELU6, Unary<kIsUnclipped>},
      {RELU_N1_TO_1, Unary<kIsUnclipped>},
      {RELU_0_TO_1, Unary<kIsUnclipped>},
      {LEAKY_RELU, LeakyRelu},
      {HARD_SWISH, Unary<kHardSwish>},
      {GELU, Unary<kGelu>},
      {ELU, Unary<[](float x, float y) { return x < 0 ? y + 1 : 1; }>},
      {LOGISTIC, Unary<[](float, float y) { return y * (1 - y); }>},
      {TANH, Unary<[](float, float y) { return 1 - y * y; }>},
      {ABS, Unary<[](float x, float) { return x < 0 ? -1.0F : 1; }>},
      {NEG, Unary<kMinusOne>},
      {SQUARE, Unary<[](float x, float) { return 2 * x; }>},
      {EXP, Unary<[](float, float y) { return y; }>},
      {LOG, Unary<[](float x, float) { return Inverse(x); }>},
      {SQRT, Unary<[](float, float y) { return Inverse(2 * y); }>},
      {RSQRT, Unary<[](float, float y) { return -y * y * y / 2; }>},
      {SIN, Unary<[](float x, float) { return std::cos(x); }>},
      {COS, Unary<[](float x, float) { return -std::sin(x); }>},
      {FLOOR, Identity},
      {CEIL, Identity},
      {ROUND, Identity},
      {CAST, Identity},
      {FAKE_QUANT, Identity},
  };
  // clang-format on
  return rules->contains(code) ? rules->at(code) : nullptr;
}

}  // namespace qcast
