#include "formats/mlir/attribute_parser.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "formats/mlir/elements.h"
#include "formats/mlir/text.h"
#include "ir/open_shapes.h"
#include "quant/type_text.h"

namespace qcast::mlir {
namespace {

using enum Attribute::Kind;

int64_t CountItems(const Attribute& attribute, int depth = 0) {
  constexpr int64_t kTooMany = int64_t{1} << 40;
  if (depth > kMaxNesting) return kTooMany;
  int64_t count = 1;
  for (const Attribute& item : attribute.items) {
    count = std::min(count + CountItems(item, depth + 1), kTooMany);
  }
  return count;
}

}  // namespace

AttributeParser::Level::Level(AttributeParser& parser) : parser_(parser) {
  if (++parser.depth_ > kMaxNesting) {
    parser.in_.Fail(absl::StrCat("this nests deeper than ", kMaxNesting));
  }
}

void AttributeParser::NoteAlias(std::string_view name) {
  module_.mentions.push_back({Mention::Kind::kAlias, name});
}

// Returns whether the graph has such a type.
bool AttributeParser::ReadElementType(Tensor& tensor) {
  const char* start = in_.Here();
  const Type element = ReadType();
  const std::string_view text = element.text;
  if (text.starts_with("!quant.calibrated")) {
    const auto type = ParseCalibratedType(text);
    if (type.ok()) tensor.stored_range = type->range();
    return type.ok();
  }
  if (text.starts_with("!quant.uniform")) {
    const absl::StatusOr<UniformType> type = ParseUniformType(text);
    const auto axis = type.ok() ? type->axis() : std::nullopt;
    if (!type.ok()) {
      in_.Fail(std::string(type.status().message()), start);
    } else if (axis &&
               (*axis >= tensor.rank() ||
                tensor.open_shape()[*axis] != std::ssize(type->scales()))) {
      in_.Fail("these scales do not fit the tensor's shape", start);
    } else {
      tensor.quantization = *type;
      tensor.type = ElementTypeOf(type->storage());
    }
    return true;
  }
  const std::optional<ElementType> type = FindElementName(text);
  if (type) tensor.type = *type;
  return type.has_value();
}

void AttributeParser::ReadTensor(Tensor& tensor, bool& is_known) {
  const char* start = in_.Here();
  std::vector<int64_t> sizes;
  Shape open;
  bool has_rank = true;
  for (auto size = in_.Dimension(); !size.empty(); size = in_.Dimension()) {
    if (size == "*") {
      has_rank = false;
    } else {
      sizes.push_back(
          size == "?" ? 1
                      : ParseElement(size, ElementType::INT64).value_or(-1));
      open.push_back(size == "?" ? kOpen : static_cast<int>(sizes.back()));
    }
  }
  if (const absl::Status status = CheckedShape(sizes).status(); !status.ok()) {
    in_.Fail(std::string(status.message()), start);
    return;
  }
  SetOpenShape(tensor, open);
  tensor.has_rank = has_rank;
  is_known = ReadElementType(tensor);
  if (in_.Accept(",")) Read();  // Such as the bounds of open sizes.
  in_.Expect(">");
}

Type AttributeParser::ReadType() {
  const Level level(*this);
  const char* start = in_.Here();
  if (in_.Peek() == '(') {
    ReadTypes();
    in_.Expect("->");
    ReadTypes();
    return {in_.Since(start)};
  }
  if (in_.AcceptWord("tensor")) {
    in_.Expect("<");
    Tensor tensor;
    bool is_known = false;
    ReadTensor(tensor, is_known);
    const std::string_view text = in_.Since(start);
    if (!is_known || !in_.ok()) return {text};
    Type& type = types_[text];
    if (!type.tensor)
      type = {text, std::make_shared<Tensor>(std::move(tensor))};
    return {text, type.tensor};
  }
  const std::string_view name = in_.Peek() == '!' ? in_.Name('!') : in_.Word();
  if (module_.aliases.contains(name)) {
    NoteAlias(name);
    return types_[name];
  }
  if (in_.Peek() == '<') in_.Balanced();
  return {in_.Since(start)};
}

std::vector<Type> AttributeParser::ReadTypes() {
  if (!in_.Accept("(")) return {ReadType()};
  std::vector<Type> types;
  in_.List(")", [&] { types.push_back(ReadType()); });
  return types;
}

void AttributeParser::ReadEntry(Attribute& dictionary) {
  std::string name = Unquote(in_.Peek() == '"' ? in_.String() : in_.Word());
  dictionary.items.push_back(in_.Accept("=") ? Read() : Attribute());
  dictionary.items.back().name = std::move(name);
}

void AttributeParser::ReadEntries(Attribute& dictionary) {
  if (in_.Accept("{")) in_.List("}", [&] { ReadEntry(dictionary); });
}

Attribute AttributeParser::ReadList(std::string_view close) {
  Attribute list = {kList};
  in_.List(close, [&] { list.items.push_back(Read()); });
  return list;
}

Attribute AttributeParser::ReadOfDialect() {
  const std::string_view name = in_.Name('#');
  if (const auto alias = attribute_aliases_.find(name);
      alias != attribute_aliases_.end()) {
    // Aliases of aliases could grow without bound.
    aliased_items_ += CountItems(alias->second);
    if (aliased_items_ > std::ssize(module_.text)) {
      in_.Fail("its aliases stand for more than any real model's");
      return {};
    }
    NoteAlias(name);
    return alias->second;
  }
  if (in_.Peek() != '<') return {};
  Attribute attribute;
  if (name == "#stablehlo.dot" || name == "#stablehlo.gather" ||
      name == "#stablehlo.scatter") {
    attribute.kind = kDictionary;
    in_.Expect("<");
    in_.List(">", [&] { ReadEntry(attribute); });
  } else if (name == "#stablehlo.conv") {
    in_.Expect("<");
    if (in_.AcceptWord("raw")) {
      in_.List(">", [&] { ReadEntry(attribute); });
      return attribute;
    }
    attribute = Read();
    in_.Expect(">");
  } else if (name == "#stablehlo" || name == "#tfl") {
    // An enumeration's name, and its value.
    Scanner inside(in_.Balanced());
    inside.Word();
    inside.Accept(":");
    attribute.kind = inside.Peek() == '"' ? kString : kWord;
    attribute.text = attribute.kind == kWord ? inside.Word() : inside.String();
  } else {
    in_.Balanced();
  }
  return attribute;
}

// The type comes last, so the elements wait for ReadElements in elements.h.
Attribute AttributeParser::ReadElements(Attribute::Kind kind) {
  if (in_.Peek() != '<') in_.Expect("<");
  Attribute attribute = {.kind = kind, .text = in_.Balanced()};
  if (kind == kResource) {
    module_.mentions.push_back({Mention::Kind::kResource, attribute.text});
  }
  in_.Expect(":");
  attribute.type = ReadType();
  return attribute;
}

Attribute AttributeParser::Read(bool numbers_have_types) {
  const Level level(*this);
  const char first = in_.Peek();
  if (in_.Accept("[")) {
    Attribute list = ReadList("]");
    if (in_.PeekWord() != "x") return list;
    // The axes of a product's operands, and of a convolution's result.
    Attribute sides = {.kind = kList, .items = {std::move(list)}};
    while (in_.AcceptWord("x") || in_.Accept("->")) {
      in_.Expect("[");
      sides.items.push_back(ReadList("]"));
    }
    return sides;
  }
  Attribute attribute;
  if (first == '{') {
    attribute.kind = kDictionary;
    ReadEntries(attribute);
  } else if (first == '<') {
    in_.Balanced();
  } else if (first == '#') {
    attribute = ReadOfDialect();
  } else if (first == '@') {
    attribute = {.kind = kSymbol, .text = in_.Name('@')};
    module_.mentions.push_back({Mention::Kind::kSymbol, attribute.text});
  } else if (first == '"' || first == '-' || absl::ascii_isdigit(first)) {
    attribute.kind = first == '"' ? kString : kNumber;
    attribute.text = first == '"' ? in_.String() : in_.Number();
    if (numbers_have_types && in_.Accept(":")) attribute.type = ReadType();
  } else if (in_.AcceptWord("dense")) {
    attribute = ReadElements(kDense);
  } else if (in_.AcceptWord("sparse")) {
    attribute = ReadElements(kSparse);
  } else if (in_.AcceptWord("dense_resource")) {
    attribute = ReadElements(kResource);
  } else if (in_.AcceptWord("array")) {
    in_.Expect("<");
    in_.Word();
    in_.Accept(":");
    attribute = ReadList(">");
  } else if (in_.PeekWord() == "loc") {
    attribute.text = ReadLocation();
  } else {
    // A word, such as `f32`, may be a type too.
    const bool is_word = !in_.PeekWord().empty();
    attribute.type = ReadType();
    attribute.text = attribute.type.text;
    attribute.kind = is_word && !attribute.text.ends_with('>') ? kWord : kType;
  }
  return attribute;
}

std::string_view AttributeParser::ReadLocation() {
  const char* start = in_.Here();
  if (!in_.AcceptWord("loc")) return {};
  if (in_.Peek() != '(') in_.Expect("(");
  const std::string_view location = in_.Balanced();
  module_.mentions.push_back({Mention::Kind::kLocation, in_.Since(start)});
  return location;
}

void AttributeParser::ReadAlias() {
  const bool is_type = in_.Peek() == '!';
  const std::string_view name = in_.Name(is_type ? '!' : '#');
  if (module_.aliases.contains(name)) in_.Fail("this alias is defined twice");
  in_.Expect("=");
  const char* start = in_.Here();
  if (is_type) {
    types_[name] = ReadType();
  } else if (ReadLocation().data() == nullptr) {
    attribute_aliases_[name] = Read();
  }
  module_.aliases[name] = in_.Since(start);
}

}  // namespace qcast::mlir
