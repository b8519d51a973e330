// Writing MLIR's strings, types and constants.

#ifndef QCAST_FORMATS_MLIR_TEXT_H_
#define QCAST_FORMATS_MLIR_TEXT_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace qcast::mlir {

std::string Quoted(std::string_view text);

// A string of the bytes, in hexadecimal digits.
void AppendHex(std::string_view bytes, std::string& text);
std::string Hex(const Buffer& bytes);

// A dictionary of those entries after `before`; nothing if there are none.
std::string Braced(const char* before, const std::vector<std::string>& items);

std::string FloatText(float value);

// " loc("name")", or nothing without a name.
std::string Location(const std::string& name);

std::string ElementName(ElementType type);
std::optional<ElementType> FindElementName(std::string_view name);

// A negative size is open.
std::string TensorText(const Shape& shape, const std::string& element);

// dense<...> : tensor<...>, with the type in which the values are stored.
void AppendElements(const Tensor& constant, std::string& text);

}  // namespace qcast::mlir

#endif  // QCAST_FORMATS_MLIR_TEXT_H_
