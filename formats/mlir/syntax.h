// MLIR text as a tree. It holds views of the text, which must outlive it.

#ifndef QCAST_FORMATS_MLIR_SYNTAX_H_
#define QCAST_FORMATS_MLIR_SYNTAX_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/status.h"
#include "ir/tensor.h"

namespace qcast::mlir {

// Of attributes, types, regions and calls.
constexpr int kMaxNesting = 64;

struct Type {
  std::string_view text;
  // Null unless it is a tensor whose elements the graph has a type for.
  std::shared_ptr<const Tensor> tensor;
};

struct Attribute {
  enum class Kind {
    kOther,
    kWord,  // A keyword, such as `true`, or the value of an enumeration.
    kNumber,
    kString,
    kSymbol,
    kList,
    kDictionary,
    kType,
    kDense,     // `text` is what stands between its brackets,
    kSparse,    // and so it is here
    kResource,  // and here.
  };

  // An entry of a dictionary, or one of kind kOther.
  const Attribute& operator[](std::string_view key) const;
  bool has(std::string_view key) const { return !(*this)[key].name.empty(); }

  // The characters of a string, a symbol or a word.
  std::string String() const;
  std::optional<double> Number() const;
  std::optional<int64_t> Int() const;  // Truth values too.
  // Of a list, even a nested one, or of dense elements.
  std::optional<std::vector<int64_t>> Ints() const;

  Kind kind = Kind::kOther;
  std::string name;  // In its dictionary.
  std::string_view text;
  std::vector<Attribute> items;
  Type type;
};

// An index into Module::values. They are numbered in the order of the text.
using ValueId = int;

struct Operation;

struct Region {
  // What its last operation returns or yields.
  std::span<const ValueId> results() const;

  std::vector<ValueId> arguments;
  std::vector<Operation> operations;
};

// The pretty form gives the same as the generic one.
struct Operation {
  std::string_view name;
  std::string_view text;  // From its name to its type.
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  ValueId first_inner = 0;  // Those before it are defined outside.
  Attribute attributes = {Attribute::Kind::kDictionary};
  std::vector<Region> regions;
  std::string_view location;
};

// A piece of the text that refers to something elsewhere.
struct Mention {
  enum class Kind { kValue, kSymbol, kAlias, kLocation, kResource };

  Kind kind;
  std::string_view text;
  ValueId value = 0;
};

struct Module {
  struct Value {
    Type type;
    std::string_view location;  // Of an argument.
    std::string_view constant;  // The text of the operation, if that is one.
  };

  // "line 3, column 14", for a part of the text.
  std::string PlaceOf(std::string_view part) const;
  std::span<const Mention> MentionsIn(std::string_view part) const;
  // The values from outside that an operation reads, in its regions too.
  std::vector<ValueId> FreeValues(const Operation& op) const;
  // Null if there is none.
  const Operation* FindFunction(const std::string& name) const;
  // The name that a location gives. A fused one has several.
  std::string NameAt(std::string_view location, int index = 0) const;

  std::string_view text;
  Attribute attributes;
  std::vector<Operation> functions;
  std::map<std::string, size_t> function_indices;
  std::vector<Value> values;
  std::vector<Mention> mentions;
  std::unordered_map<std::string_view, std::string_view> aliases;
  std::map<std::string, std::string_view> resources;
};

// Errors give the line and the column.
absl::StatusOr<Module> ParseModule(std::string_view text);

}  // namespace qcast::mlir

#endif  // QCAST_FORMATS_MLIR_SYNTAX_H_
