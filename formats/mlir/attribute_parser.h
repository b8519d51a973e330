// The grammar of MLIR's types, attributes and locations.

#ifndef QCAST_FORMATS_MLIR_ATTRIBUTE_PARSER_H_
#define QCAST_FORMATS_MLIR_ATTRIBUTE_PARSER_H_

#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/mlir/scanner.h"
#include "formats/mlir/syntax.h"

namespace qcast::mlir {

class AttributeParser {
 public:
  // Counts one level of nesting for as long as it lives.
  class Level {
   public:
    explicit Level(AttributeParser& parser);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --parser_.depth_; }

   private:
    AttributeParser& parser_;
  };

  AttributeParser(Scanner& scanner, Module& module)
      : in_(scanner), module_(module) {}

  Type ReadType();
  // One type, or a list of them in parentheses.
  std::vector<Type> ReadTypes();

  // In a pretty form, the colon after a number starts the operation's type.
  Attribute Read(bool numbers_have_types = true);
  // Adds the entries of a dictionary, if one is next.
  void ReadEntries(Attribute& dictionary);

  // A `loc(...)`, if one is next.
  std::string_view ReadLocation();

  // `#name = attribute` or `!name = type`.
  void ReadAlias();

 private:
  void ReadTensor(Tensor& tensor, bool& is_known);
  bool ReadElementType(Tensor& tensor);
  void ReadEntry(Attribute& dictionary);
  Attribute ReadList(std::string_view close);
  Attribute ReadOfDialect();
  Attribute ReadElements(Attribute::Kind kind);
  void NoteAlias(std::string_view name);

  Scanner& in_;
  Module& module_;
  int depth_ = 0;
  int64_t aliased_items_ = 0;
  // By their text, so that equal types share one Tensor.
  std::unordered_map<std::string_view, Type> types_;
  std::unordered_map<std::string_view, Attribute> attribute_aliases_;
};

}  // namespace qcast::mlir

#endif  // QCAST_FORMATS_MLIR_ATTRIBUTE_PARSER_H_
