// Reading the values of MLIR's constants.

#ifndef QCAST_FORMATS_MLIR_ELEMENTS_H_
#define QCAST_FORMATS_MLIR_ELEMENTS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "formats/mlir/syntax.h"

namespace qcast::mlir {

// A short text can stand for a large constant. This bounds what all such
// constants of one module may grow to.
constexpr int64_t kMaxExpandedBytes = int64_t{1} << 30;

// The bits of a literal as an element of that type.
std::optional<uint64_t> ParseElement(std::string_view text, ElementType type);

// The bytes of a string that starts with 0x.
absl::StatusOr<Buffer> ReadHex(std::string_view literal);

// A constant of the attribute's type. A splat gives a scalar.
absl::StatusOr<Tensor> ReadElements(const Module& module,
                                    const Attribute& attribute);

}  // namespace qcast::mlir

#endif  // QCAST_FORMATS_MLIR_ELEMENTS_H_
