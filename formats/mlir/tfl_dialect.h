// How the `tfl` dialect spells LiteRT's operators and their options.

#ifndef QCAST_FORMATS_MLIR_TFL_DIALECT_H_
#define QCAST_FORMATS_MLIR_TFL_DIALECT_H_

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "formats/mlir/syntax.h"
#include "formats/tflite/flatbuffer.h"
#include "ir/graph.h"

namespace qcast::mlir {

// Whether the dialect has the builtin. The others are written as `tfl.custom`,
// with their code in kBuiltinAttribute.
bool HasTflForm(const Operator& op);
constexpr const char* kBuiltinAttribute = "qcast.builtin";

// For what the dialect's types and operators cannot say.
constexpr const char* kTypeAttribute = "qcast.type";
constexpr const char* kBlockAttribute = "qcast.block_size";
constexpr const char* kScalesAttribute = "qcast.block_scales";
constexpr const char* kBytesAttribute = "qcast.bytes";
constexpr const char* kVersionAttribute = "qcast.version";

// An LSTM's intermediates are attributes that hold their types.
inline constexpr std::array kIntermediates = {
    "input_to_input_intermediate", "input_to_forget_intermediate",
    "input_to_cell_intermediate", "input_to_output_intermediate",
    "effective_hidden_scale_intermediate"};

// Whether the option holds the index of a subgraph, or several. The text has
// the function's symbol.
bool NamesSubgraphs(const FieldInfo& field);

// An option as an attribute's value. Nothing if the dialect leaves it out.
std::optional<std::string> OptionText(const FieldInfo& field,
                                      const Table::Value& value);
absl::StatusOr<Table::Value> ReadOption(const FieldInfo& field,
                                        const Attribute& attribute);

// Between a composite's attributes as a FlexBuffer, and as a dictionary.
std::string CompositeAttributesText(const Buffer& bytes);
Buffer ReadCompositeAttributes(const Attribute& dictionary);

}  // namespace qcast::mlir

#endif  // QCAST_FORMATS_MLIR_TFL_DIALECT_H_
