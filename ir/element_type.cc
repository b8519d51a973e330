#include "ir/element_type.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace qcast {
namespace {

using enum ElementType;

struct StorageRow {
  ElementType type;
  bool is_signed;
};
constexpr StorageRow kStorageTypes[] = {
    {INT2, true},    {INT4, true},   {UINT4, false},
    {INT8, true},    {UINT8, false}, {INT16, true},
    {UINT16, false}, {INT32, true},  {INT64, true}};

#define QCAST_NAME(name) #name,
constexpr const char* kTypeNames[] = {QCAST_ELEMENT_TYPES(QCAST_NAME)};

}  // namespace

std::string ToString(ElementType type) {
  const int index = static_cast<uint8_t>(type);
  return index < std::ssize(kTypeNames)
             ? absl::AsciiStrToLower(kTypeNames[index])
             : absl::StrCat("type ", static_cast<int>(type));
}

std::optional<ElementType> FindElementType(const std::string& name) {
  const auto* place =
      std::ranges::find(kTypeNames, absl::AsciiStrToUpper(name));
  if (place == std::end(kTypeNames)) return std::nullopt;
  return static_cast<ElementType>(place - kTypeNames);
}

int BitWidth(ElementType type) {
  // clang-format off
  switch (type) {
    case INT2: return 2;
    case INT4: case UINT4: return 4;
    case BOOL: case INT8: case UINT8:
    case FLOAT8_E4M3FN: case FLOAT8_E5M2: return 8;
    case INT16: case UINT16: case FLOAT16: case BFLOAT16: return 16;
    case INT32: case UINT32: case FLOAT32:
    case RESOURCE: return 32;
    case INT64: case UINT64: case FLOAT64: case COMPLEX64: return 64;
    case COMPLEX128: return 128;
    default: return 0;
  }
  // clang-format on
}

std::optional<StorageType> StorageOf(ElementType type) {
  for (const StorageRow& row : kStorageTypes) {
    if (row.type != type) continue;
    return *StorageType::Create(BitWidth(type), row.is_signed);
  }
  return std::nullopt;
}

ElementType ElementTypeOf(const StorageType& storage) {
  for (const StorageRow& row : kStorageTypes) {
    if (BitWidth(row.type) >= storage.bits() &&
        row.is_signed == storage.is_signed()) {
      return row.type;
    }
  }
  return UINT32;
}

}  // namespace qcast
