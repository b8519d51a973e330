#ifndef QCAST_IR_ELEMENT_TYPE_H_
#define QCAST_IR_ELEMENT_TYPE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "quant/types.h"

namespace qcast {

// Numbered as in LiteRT.
// clang-format off
#define QCAST_ELEMENT_TYPES(X) \
  X(FLOAT32) X(FLOAT16) X(INT32) X(UINT8) X(INT64) X(STRING) X(BOOL) \
  X(INT16) X(COMPLEX64) X(INT8) X(FLOAT64) X(COMPLEX128) X(UINT64) \
  X(RESOURCE) X(VARIANT) X(UINT32) X(UINT16) X(INT4) X(BFLOAT16) X(INT2) \
  X(UINT4) X(FLOAT8_E4M3FN) X(FLOAT8_E5M2)
// clang-format on

#define QCAST_ENUMERATOR(name) name,
enum class ElementType : int8_t { QCAST_ELEMENT_TYPES(QCAST_ENUMERATOR) };
#undef QCAST_ENUMERATOR

// In lower case: "float32", "int8".
std::string ToString(ElementType type);
std::optional<ElementType> FindElementType(const std::string& name);

// Zero for strings and other types without a fixed size.
int BitWidth(ElementType type);

// Zero too for the types that pack several elements into a byte.
inline int ByteWidth(ElementType type) { return BitWidth(type) / 8; }

inline bool IsHalf(ElementType type) {
  return type == ElementType::FLOAT16 || type == ElementType::BFLOAT16;
}

// Null for the types that cannot hold quantized values.
std::optional<StorageType> StorageOf(ElementType type);
ElementType ElementTypeOf(const StorageType& storage);

// Calls visit with a value of the C++ type of `type`. False if there is none.
// A bool is a uint8_t, because a file may hold any byte there.
template <typename Visit>
bool VisitElementType(ElementType type, const Visit& visit) {
  const auto visit_as = [&](auto value) {
    visit(value);
    return true;
  };
  // clang-format off
  switch (type) {
    case ElementType::FLOAT32: return visit_as(float{});
    case ElementType::FLOAT64: return visit_as(double{});
    case ElementType::INT8: return visit_as(int8_t{});
    case ElementType::INT16: return visit_as(int16_t{});
    case ElementType::INT32: return visit_as(int32_t{});
    case ElementType::INT64: return visit_as(int64_t{});
    case ElementType::BOOL:
    case ElementType::UINT8: return visit_as(uint8_t{});
    case ElementType::UINT16: return visit_as(uint16_t{});
    case ElementType::UINT32: return visit_as(uint32_t{});
    case ElementType::UINT64: return visit_as(uint64_t{});
    default: return false;
  }
  // clang-format on
}

}  // namespace qcast

#endif  // QCAST_IR_ELEMENT_TYPE_H_
