// SOFTMAX and LOG_SOFTMAX. They work on how far each code is below the largest
// of its row, and write at a fixed scale.

#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/reference/integer/codes.h"
#include "kernels/reference/integer/kernels.h"
#include "kernels/reference/integer/tables.h"

namespace qcast::integer {
namespace {

using Row = std::span<int32_t>;

// normalize(row) turns each distance from the largest into the output's steps.
template <typename Normalize>
Kernel RowKernel(Normalize normalize) {
  return [normalize = std::move(normalize)](const Node& node) {
    Ints values = Codes(node.input(0));
    const size_t length = node.output().shape.back();
    for (size_t start = 0; start < values.size(); start += length) {
      const Row row = Row(values).subspan(start, length);
      const int32_t largest = std::ranges::max(row);
      for (int32_t& value : row) value = largest - value;
      normalize(row);
    }
    StoreSteps(values, CodeRange::Of(node.output()), node.output());
    return absl::OkStatus();
  };
}

// The exponent and the power for each distance between 8-bit codes.
struct Exponentials {
  static absl::StatusOr<Exponentials> Of(double scale) {
    QCAST_ASSIGN_OR_RETURN(
        const Multiplier multiplier,
        Multiplier::Of(std::min<double>(std::ldexp(scale, 26), INT32_MAX)));
    Exponentials all;
    all.exponents.fill(INT32_MIN);
    // Further down, Q5.26 could overflow.
    const double reach = std::ldexp(31, 26 - multiplier.exponent);
    for (int distance = 0; distance <= std::min(reach, 255.0); ++distance) {
      all.exponents[distance] = multiplier.Apply(-distance);
      all.powers[distance] = fixed_point::Exp(all.exponents[distance]);
    }
    return all;
  }

  // In Q12.19.
  int32_t Total(Row row) const {
    int64_t total = 0;
    for (const int32_t distance : row) {
      total += ShiftRight(powers[distance], 12);
    }
    return Saturate<int32_t>(total);
  }

  std::array<int32_t, 256> exponents{};  // Q5.26
  std::array<int32_t, 256> powers{};     // Q0.31
};

Kernel Softmax8(const Exponentials& exponentials, int output_bits) {
  return RowKernel([=](Row row) {
    const Multiplier share = fixed_point::Reciprocal(exponentials.Total(row));
    const int bits = 12 - share.exponent - output_bits;
    for (int32_t& value : row) {
      value = static_cast<int32_t>(ShiftRight(
          fixed_point::Multiply(share.fraction, exponentials.powers[value]),
          bits));
    }
  });
}

Kernel LogSoftmax8(const Exponentials& exponentials) {
  return RowKernel([=](Row row) {
    const int64_t logarithm = fixed_point::Log(exponentials.Total(row));
    for (int32_t& value : row) {
      value = static_cast<int32_t>(
          ShiftRight(exponentials.exponents[value] - logarithm, 26 - 4));
    }
  });
}

// Polylines give exp on [-10, 0] and 1 / (1 + x) on [0, 1]. Micro makes them in
// float, and LiteRT in double.
template <typename Real>
Prepared Softmax16(double scale) {
  constexpr Real kCodes = UINT16_MAX;
  const std::function<Real(Real)> exp = [](Real x) { return std::exp(x); };
  const std::function<Real(Real)> inverse = [](Real x) { return 1 / (1 + x); };
  QCAST_ASSIGN_OR_RETURN(const Multiplier multiplier,
                         Multiplier::Of(scale / (10.0 / UINT16_MAX)));
  return RowKernel([multiplier,
                    power = Polyline(exp, 10 / kCodes, INT16_MAX, 2 / kCodes),
                    reciprocal = Polyline(inverse, 1 / kCodes, INT16_MIN,
                                          2 / kCodes)](Row row) {
    for (int32_t& value : row) {
      value = power(
          Saturate<int16_t>(int64_t{multiplier.Apply(-value)} + INT16_MAX));
    }
    const int64_t total =
        Saturate<int32_t>(std::accumulate(row.begin(), row.end(), int64_t{0}));
    // The total, moved into [1, 2) with 16 bits after the point.
    const int zeros = std::countl_zero(static_cast<uint32_t>(total));
    const int64_t mantissa = ShiftRight(total << (zeros - 1), 14);
    const int64_t share =
        reciprocal(Saturate<int16_t>(mantissa - (1 << 16) + INT16_MIN));
    for (int32_t& value : row) {
      value = static_cast<int32_t>(ShiftRight(value * share, 31 - zeros));
    }
  });
}

}  // namespace

Prepared PrepareSoftmax(const Node& node, Runtime runtime) {
  const Operand& input = node.input(0);
  const bool is_log = node.op->code == OpCode::LOG_SOFTMAX;
  const float beta = is_log ? 1 : node.attributes().beta;
  const double scale = double{Scale(input)} * beta;
  // LiteRT lets the output's scale be a thousandth off.
  const auto writes_bits = [&](int bits) {
    return std::abs(std::ldexp(Scale(node.output()), bits) - 1) <= 1e-3F;
  };
  if (!(beta > 0)) return Kernel();
  if (IsInt16(input)) {
    if (is_log || !writes_bits(15)) return Kernel();
    return runtime == Runtime::kMicro ? Softmax16<float>(scale)
                                      : Softmax16<double>(Scale(input) * beta);
  }
  const int bits = is_log ? 4 : BitWidth(node.output().type);
  if (!writes_bits(bits)) return Kernel();
  QCAST_ASSIGN_OR_RETURN(const Exponentials exponentials,
                         Exponentials::Of(scale));
  return is_log ? LogSoftmax8(exponentials) : Softmax8(exponentials, bits);
}

}  // namespace qcast::integer
