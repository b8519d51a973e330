#include "formats/mlir/tfl_dialect.h"

#include <flatbuffers/flexbuffers.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "formats/mlir/elements.h"
#include "formats/mlir/text.h"
#include "formats/tflite/fields.h"

namespace qcast::mlir {
namespace {

struct Enumeration {
  std::string_view option;
  const char* attribute;  // Null where the value is a string.
  std::vector<std::string_view> names;
};

const Enumeration* FindEnumeration(const FieldInfo& field) {
  static const auto* const all = new std::vector<Enumeration>{
      {"padding", nullptr, {"SAME", "VALID"}},
      {"fused_activation_function",
       nullptr,
       {"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"}},
      {"weights_format", nullptr, {"DEFAULT", "SHUFFLED4x16INT8"}},
      {"kernel_type", "lstm_kernel_type_attr", {"FULL", "BASIC"}},
      {"mode", "mirror_pad_attr", {"REFLECT", "SYMMETRIC"}}};
  const auto found = std::ranges::find(*all, field.name, &Enumeration::option);
  return found != all->end() && field.bits > 0 ? &*found : nullptr;
}

bool IsAmong(std::string_view name,
             std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

std::string IntText(const FieldInfo& field, int64_t value) {
  if (const Enumeration* kind = FindEnumeration(field);
      kind != nullptr && value >= 0 && value < std::ssize(kind->names)) {
    const std::string name(kind->names[value]);
    return kind->attribute == nullptr
               ? Quoted(name)
               : absl::StrCat("#tfl<", kind->attribute, " ", name, ">");
  }
  if (field.bits == 1) return value != 0 ? "true" : "false";
  return absl::StrCat(value, field.bits == 64 ? " : i64" : " : i32");
}

template <typename List>
std::string ItemsText(const List& list, int depth);

std::string FlexText(const flexbuffers::Reference& value, int depth) {
  if (depth > kMaxNesting / 2) return "unit";
  if (value.IsBool()) return value.AsBool() ? "true" : "false";
  if (value.IsFloat()) return FloatText(value.AsFloat()) + " : f32";
  if (value.IsNumeric()) return absl::StrCat(value.AsInt64(), " : i64");
  if (value.IsString()) return Quoted(value.AsString().str());
  if (value.IsTypedVector()) return ItemsText(value.AsTypedVector(), depth);
  if (!value.IsMap()) return ItemsText(value.AsVector(), depth);
  const flexbuffers::Map map = value.AsMap();
  std::vector<std::string> entries;
  for (size_t i = 0; i < map.size(); ++i) {
    entries.push_back(absl::StrCat(Quoted(map.Keys()[i].AsKey()), " = ",
                                   FlexText(map.Values()[i], depth + 1)));
  }
  return absl::StrCat("{", absl::StrJoin(entries, ", "), "}");
}

template <typename List>
std::string ItemsText(const List& list, int depth) {
  std::vector<std::string> items;
  for (size_t i = 0; i < list.size(); ++i) {
    items.push_back(FlexText(list[i], depth + 1));
  }
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

void AddFlex(const Attribute& value, flexbuffers::Builder& builder) {
  using enum Attribute::Kind;
  if (value.kind == kDictionary) {
    std::map<std::string, const Attribute*> entries;  // It takes no key twice.
    for (const Attribute& item : value.items)
      entries[item.name.c_str()] = &item;  // NOLINT
    builder.Map([&] {
      for (const auto& [name, item] : entries) {
        builder.Key(name);
        AddFlex(*item, builder);
      }
    });
  } else if (value.kind == kList) {
    builder.Vector([&] {
      for (const Attribute& item : value.items) AddFlex(item, builder);
    });
  } else if (value.kind == kDense) {
    builder.Vector([&] {
      for (const int64_t item : value.Ints().value_or(Table::Ints()))
        builder.Int(item);
    });
  } else if (value.kind == kWord && value.Int()) {
    builder.Bool(value.Int() != 0);
  } else if (value.Int() && !value.type.text.starts_with('f')) {
    builder.Int(*value.Int());
  } else if (value.Number()) {
    builder.Float(static_cast<float>(*value.Number()));
  } else {
    builder.String(value.String());
  }
}

}  // namespace

bool HasTflForm(const Operator& op) {
  using enum OpCode;
  const std::string name = ToString(op.code);
  switch (op.code) {
    case BIDIRECTIONAL_SEQUENCE_LSTM:  // The dialect refuses most of its forms.
    case BIDIRECTIONAL_SEQUENCE_RNN:
    case CALL:
    case CONCAT_EMBEDDINGS:
    case DELEGATE:
    case EMBEDDING_LOOKUP_SPARSE:
    case HASHTABLE:  // Its options would be TensorFlow's types.
    case HASHTABLE_LOOKUP:
    case L2_POOL_2D:
    case LSH_PROJECTION:
    case PLACEHOLDER_FOR_GREATER_OP_CODES:
    case REDUCE_WINDOW:
    case RNN:
    case SKIP_GRAM:
      return false;
    case CONV_3D_TRANSPOSE:  // The dialect looks for its bias along another
                             // axis.
      return op.input(3) == kNoTensor;
    case LSTM:
      return op.attributes.kernel_type == 0;
    case STABLEHLO_COMPOSITE:
      return true;
    default:
      return FindBuiltin(name) && !name.starts_with("STABLEHLO_");
  }
}

bool NamesSubgraphs(const FieldInfo& field) {
  return field.name.find("subgraph") != std::string::npos;
}

std::optional<std::string> OptionText(const FieldInfo& field,
                                      const Table::Value& value) {
  // The operands say the same.
  if (IsOutputType(field.name) ||
      IsAmong(field.name, {"in_data_type", "out_data_type", "new_shape",
                           "new_height", "new_width"})) {
    return std::nullopt;
  }
  // The dialect lacks these, and passes over them.
  if (value == field.fallback &&
      IsAmong(field.name,
              {"pot_scale_int16", "quantized_bias_type", "validate_indices"})) {
    return std::nullopt;
  }
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return IntText(field, *number);
  }
  if (const auto* real = std::get_if<float>(&value)) {
    return FloatText(*real) + " : f32";
  }
  if (const auto* text = std::get_if<std::string>(&value)) return Quoted(*text);
  std::vector<std::string> items;
  if (const auto* bytes = std::get_if<Buffer>(&value)) {
    AppendHex(bytes->view(), items.emplace_back());
    return items[0];
  }
  if (const auto* ints = std::get_if<Table::Ints>(&value)) {
    for (const int64_t item : *ints) items.push_back(absl::StrCat(item));
  } else if (const auto* reals = std::get_if<Table::Reals>(&value)) {
    for (const float item : *reals) items.push_back(FloatText(item) + " : f32");
  }
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

absl::StatusOr<Table::Value> ReadOption(const FieldInfo& field,
                                        const Attribute& attribute) {
  const Table::Value& kind = field.fallback;
  if (const Enumeration* names = FindEnumeration(field)) {
    const auto name = std::ranges::find(names->names, attribute.String());
    if (name != names->names.end()) return name - names->names.begin();
  }
  if (std::holds_alternative<std::string>(kind)) return attribute.String();
  if (std::holds_alternative<Buffer>(kind)) return ReadHex(attribute.text);
  if (std::holds_alternative<int64_t>(kind) && attribute.Int()) {
    return *attribute.Int();
  }
  if (std::holds_alternative<float>(kind) && attribute.Number()) {
    return static_cast<float>(*attribute.Number());
  }
  if (std::holds_alternative<Table::Ints>(kind) && attribute.Ints()) {
    return *attribute.Ints();
  }
  QCAST_REQUIRE(std::holds_alternative<Table::Reals>(kind), "its '", field.name,
                "' has a value that LiteRT lacks");
  Table::Reals reals;
  for (const Attribute& item : attribute.items) {
    QCAST_REQUIRE(item.Number(), "its '", field.name,
                  "' is no list of numbers");
    reals.push_back(static_cast<float>(*item.Number()));
  }
  return reals;
}

std::string CompositeAttributesText(const Buffer& bytes) {
  // Entries may share one long list.
  constexpr size_t kMostBytes = 1 << 12;
  // The copy is aligned.
  const std::vector<uint8_t> copy(bytes.data(), bytes.data() + bytes.size());
  if (copy.empty() || copy.size() > kMostBytes ||
      !flexbuffers::VerifyBuffer(copy.data(), copy.size()) ||
      !flexbuffers::GetRoot(copy).IsMap()) {
    return "{}";
  }
  return FlexText(flexbuffers::GetRoot(copy), 0);
}

Buffer ReadCompositeAttributes(const Attribute& dictionary) {
  flexbuffers::Builder builder;
  AddFlex({.kind = Attribute::Kind::kDictionary, .items = dictionary.items},
          builder);
  builder.Finish();
  return Buffer::Own(builder.GetBuffer());
}

}  // namespace qcast::mlir
