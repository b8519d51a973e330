// Reading and writing the integers of quantized operands. A code is what is
// stored, and its steps are its distance from the zero point.

#ifndef QCAST_KERNELS_REFERENCE_INTEGER_CODES_H_
#define QCAST_KERNELS_REFERENCE_INTEGER_CODES_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/kernel.h"
#include "quant/fixed_point.h"

namespace qcast::integer {

using fixed_point::Multiplier;
using fixed_point::Saturate;
using fixed_point::ShiftRight;
using Ints = std::vector<int32_t>;

// Whether it is int8, uint8 or int16, with one scale.
bool IsActivation(const Operand& operand);

// Whether it has that type, one scale and a zero point of zero.
bool IsSymmetric(const Operand& operand, ElementType type);

inline bool IsInt16(const Operand& operand) {
  return operand.type == ElementType::INT16;
}

inline float Scale(const Operand& operand) {
  return operand.quantization->scale();
}

inline int32_t ZeroPoint(const Operand& operand) {
  return static_cast<int32_t>(operand.quantization->zero_point());
}

// a * b / c, which many of LiteRT's kernels find in float32 and Micro's in
// double.
inline double Ratio(Runtime runtime, float a, float b, float c) {
  return runtime == Runtime::kMicro ? double{a} * b / c : a * b / c;
}

// k for a scale of 2^k, with LiteRT's tolerance.
std::optional<int> PowerOfTwo(float scale);

// Calls visit with a value of the C++ type of an activation's codes.
template <typename Visit>
void VisitCodes(const Operand& activation, const Visit& visit) {
  if (activation.type == ElementType::INT8) {
    visit(int8_t{});
  } else if (activation.type == ElementType::UINT8) {
    visit(uint8_t{});
  } else {
    visit(int16_t{});
  }
}

// An operand's codes, packed or not, less `origin`. T is int16_t or int32_t.
template <typename T = int32_t>
std::vector<T> Codes(const Operand& operand, int32_t origin = 0);

template <typename T = int32_t>
std::vector<T> Steps(const Operand& operand) {
  return Codes<T>(operand, ZeroPoint(operand));
}

// Saturates, and turns NaN into the lowest value.
int32_t ToInt(double whole_number);

// The codes that an output may take.
struct CodeRange {
  // Those of its type that lie within `reals`.
  static CodeRange Of(const Operand& operand, Range reals = Range::All());

  // Those of a node's output that its fused activation leaves.
  static CodeRange Fused(const Node& node);

  int32_t Clamp(int64_t code) const {
    return static_cast<int32_t>(std::clamp<int64_t>(code, min, max));
  }

  int32_t min;
  int32_t max;
};

// Clamp each value and write it to an activation.
void StoreCodes(std::span<const int32_t> codes, CodeRange range,
                const Operand& output);
void StoreSteps(std::span<const int32_t> steps, CodeRange range,
                const Operand& output);

}  // namespace qcast::integer

#endif  // QCAST_KERNELS_REFERENCE_INTEGER_CODES_H_
