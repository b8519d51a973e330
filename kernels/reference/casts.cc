// Operators that change a tensor's type, or make one from numbers.

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>

#include "ir/convert.h"
#include "ir/fake_quant.h"
#include "kernels/reference/kernels.h"
#include "quant/dense.h"

namespace qcast::reference {
namespace {

// Serves QUANTIZE, DEQUANTIZE and requantizing alike.
absl::Status Convert(const Node& node) {
  const Operand& input = node.input(0);
  const Operand& output = node.output();
  if (input.quantization != nullptr && output.quantization == nullptr &&
      BitWidth(input.type) >= 8) {
    DequantizeDense(input.data, input.shape, *input.quantization,
                    output.as<float>());
    return absl::OkStatus();
  }
  Tensor converted;
  const float* values = input.as<float>();
  if (input.type != ElementType::FLOAT32) {
    QCAST_ASSIGN_OR_RETURN(converted, ToFloat32(input.Copy("")));
    values = converted.values<float>().data();
  }
  if (output.quantization == nullptr) {
    std::copy_n(values, input.size(), output.as<float>());
  } else {
    QuantizeDense(values, input.shape, *output.quantization, output.data);
  }
  return absl::OkStatus();
}

absl::Status FakeQuantize(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const UniformType type, FakeQuantType(*node.op));
  std::ranges::transform(
      node.input(0).floats(), node.output().as<float>(),
      [&](float value) { return type.Dequantize(type.Quantize(value)); });
  return absl::OkStatus();
}

// A float outside an integer's range has no defined cast, so it saturates.
template <typename To, typename From>
To CastValue(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (!(value > static_cast<From>(Limits::min()))) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

void CastReals(const Operand& input, const Operand& output) {
  VisitElementType(input.type, [&]<typename From>(From) {
    VisitElementType(output.type, [&]<typename To>(To) {
      for (int64_t i = 0; i < input.size(); ++i) {
        const From value = input.as<From>()[i];
        output.as<To>()[i] = output.type == ElementType::BOOL
                                 ? static_cast<To>(value != 0)
                                 : CastValue<To>(value);
      }
    });
  });
}

// A complex number casts as its real part, except to another one.
absl::Status Cast(const Node& node) {
  using Complex = std::complex<float>;
  const Operand& input = node.input(0);
  const Operand& output = node.output();
  const bool is_from_complex = input.type == ElementType::COMPLEX64;
  const bool is_to_complex = output.type == ElementType::COMPLEX64;
  std::vector<float> reals(is_from_complex != is_to_complex ? input.size() : 0);
  const Operand floats = {.shape = input.shape, .data = reals.data()};
  if (is_from_complex && is_to_complex) {
    std::copy_n(input.as<Complex>(), input.size(), output.as<Complex>());
  } else if (is_from_complex) {
    std::transform(input.as<Complex>(), input.as<Complex>() + input.size(),
                   reals.begin(), [](Complex z) { return z.real(); });
    CastReals(floats, output);
  } else if (is_to_complex) {
    CastReals(input, floats);
    std::ranges::copy(reals, output.as<Complex>());
  } else {
    CastReals(input, output);
  }
  return absl::OkStatus();
}

absl::Status RankOf(const Node& node) {
  StoreInts({node.input(0).rank()}, node.output());
  return absl::OkStatus();
}

absl::Status ShapeOf(const Node& node) {
  const Shape& shape = node.input(0).shape;
  StoreInts({shape.begin(), shape.end()}, node.output());
  return absl::OkStatus();
}

absl::Status BroadcastShapes(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Shape first, CheckedShape(node.input(0).Ints()));
  QCAST_ASSIGN_OR_RETURN(const Shape second,
                         CheckedShape(node.input(1).Ints()));
  QCAST_ASSIGN_OR_RETURN(const Shape both, Broadcast(first, second));
  StoreInts({both.begin(), both.end()}, node.output());
  return absl::OkStatus();
}

absl::Status Sequence(const Node& node) {
  const Operand& output = node.output();
  QCAST_REQUIRE(
      node.input(0).type == output.type && node.input(2).type == output.type,
      "its operands differ in type");
  return VisitArithmetic(output.type, [&]<typename T>(T) {
    for (int64_t i = 0; i < output.size(); ++i) {
      output.as<T>()[i] = i == 0
                              ? *node.input(0).as<T>()
                              : output.as<T>()[i - 1] + *node.input(2).as<T>();
    }
  });
}

}  // namespace

std::vector<Entry> CastKernels() {
  using enum OpCode;
  return {{QUANTIZE, Convert},        {DEQUANTIZE, Convert},
          {FAKE_QUANT, FakeQuantize}, {CAST, Cast},
          {SHAPE, ShapeOf},           {RANK, RankOf},
          {RANGE, Sequence},          {BROADCAST_ARGS, BroadcastShapes}};
}

}  // namespace qcast::reference
