#include "kernels/reference/integer/codes.h"

#include <cmath>

#include "ir/convert.h"
#include "ir/geometry.h"

namespace qcast::integer {
namespace {

void Store(std::span<const int32_t> values, int32_t origin, CodeRange range,
           const Operand& output) {
  const int32_t low = range.min - origin;
  const int32_t high = range.max - origin;
  VisitCodes(output, [&]<typename T>(T) {
    T* codes = output.as<T>();
#pragma omp simd
    for (size_t i = 0; i < values.size(); ++i) {
      codes[i] = static_cast<T>(std::clamp(values[i], low, high) + origin);
    }
  });
}

}  // namespace

bool IsActivation(const Operand& operand) {
  return operand.quantization != nullptr && !operand.quantization->axis() &&
         (operand.type == ElementType::INT8 ||
          operand.type == ElementType::UINT8 || IsInt16(operand));
}

bool IsSymmetric(const Operand& operand, ElementType type) {
  return operand.type == type && IsActivation(operand) &&
         ZeroPoint(operand) == 0;
}

std::optional<int> PowerOfTwo(float scale) {
  const float power = std::log2(scale);
  if (std::abs(power - std::round(power)) >= 1e-3F) return std::nullopt;
  return static_cast<int>(std::round(power));
}

template <typename T>
std::vector<T> Codes(const Operand& operand, int32_t origin) {
  std::vector<T> values(operand.size());
  const auto read = [&](const auto* codes) {
#pragma omp simd
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<T>(static_cast<int32_t>(codes[i]) - origin);
    }
  };
  if (BitWidth(operand.type) < 8) {
    // At a scale of one, the real values are the codes.
    Tensor packed = operand.Copy("");
    packed.quantization =
        *UniformType::PerTensor(operand.quantization->storage(), 1, 0);
    read(ToFloat32(packed)->values<float>().data());
  } else {
    VisitCodes(operand, [&]<typename Code>(Code) { read(operand.as<Code>()); });
  }
  return values;
}

template std::vector<int16_t> Codes(const Operand&, int32_t);
template std::vector<int32_t> Codes(const Operand&, int32_t);

int32_t ToInt(double whole_number) {
  if (!(whole_number > INT32_MIN)) return INT32_MIN;
  return static_cast<int32_t>(std::min<double>(whole_number, INT32_MAX));
}

CodeRange CodeRange::Of(const Operand& operand, Range reals) {
  const StorageType storage = operand.quantization->storage().Whole();
  const CodeRange whole = {Saturate<int32_t>(storage.min()),
                           Saturate<int32_t>(storage.max())};
  const auto code = [&](float real) {
    return whole.Clamp(int64_t{ZeroPoint(operand)} +
                       ToInt(std::round(real / Scale(operand))));
  };
  return {code(reals.min), code(reals.max)};
}

CodeRange CodeRange::Fused(const Node& node) {
  return Of(node.output(),
            FusedClamp(node.attributes()).value_or(Range::All()));
}

void StoreCodes(std::span<const int32_t> codes, CodeRange range,
                const Operand& output) {
  Store(codes, 0, range, output);
}

void StoreSteps(std::span<const int32_t> steps, CodeRange range,
                const Operand& output) {
  Store(steps, ZeroPoint(output), range, output);
}

}  // namespace qcast::integer
