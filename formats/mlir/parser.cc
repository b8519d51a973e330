// The grammar of MLIR's operations: the generic form, and the pretty forms of
// StableHLO, `tfl` and `func`.

#include <algorithm>

#include "formats/mlir/attribute_parser.h"
#include "formats/mlir/elements.h"
#include "formats/mlir/syntax.h"

namespace qcast::mlir {
namespace {

using enum Attribute::Kind;

// A keyword of a pretty form, and the attribute that it stands for.
struct Spelling {
  std::string_view operation;
  std::string_view keyword;
  const char* attribute;
};
constexpr Spelling kSpellings[] = {
    {"broadcast", "sizes", "broadcast_sizes"},
    {"broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"concatenate", "dim", "dimension"},
    {"convolution", "dim_numbers", "dimension_numbers"},
    {"convolution", "stride", "window_strides"},
    {"convolution", "pad", "padding"},
    {"convolution", "lhs_dilate", "lhs_dilation"},
    {"convolution", "rhs_dilate", "rhs_dilation"},
    {"convolution", "reverse", "window_reversal"},
    {"custom_call", "callee", "call_target_name"},
    {"dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"dynamic_iota", "dim", "iota_dimension"},
    {"dynamic_slice", "sizes", "slice_sizes"},
    {"get_dimension_size", "dim", "dimension"},
    {"iota", "dim", "iota_dimension"},
    {"pad", "low", "edge_padding_low"},
    {"pad", "high", "edge_padding_high"},
    {"pad", "interior", "interior_padding"},
    {"reverse", "dims", "dimensions"},
    {"transpose", "dims", "permutation"}};

void Add(Attribute& dictionary, std::string_view name, Attribute value) {
  value.name = name;
  dictionary.items.push_back(std::move(value));
}

// Gives the attributes of a pretty form the names of the generic one.
void Respell(Operation& op) {
  constexpr std::string_view kDialect = "stablehlo.";
  if (!op.name.starts_with(kDialect)) return;
  const std::string_view name = op.name.substr(kDialect.size());
  std::vector<Attribute>& items = op.attributes.items;
  const Attribute window = op.attributes["window"];
  items.insert(items.end(), window.items.begin(), window.items.end());
  for (Attribute& item : items) {
    for (const Spelling& row : kSpellings) {
      if (row.operation == name && row.keyword == item.name) {
        item.name = row.attribute;
      }
    }
  }
  if (name != "dot_general") return;
  Attribute numbers = {kDictionary};
  for (const std::string kind : {"batching", "contracting"}) {
    const std::vector<Attribute>& sides = op.attributes[kind + "_dims"].items;
    if (sides.size() != 2) continue;
    Add(numbers, "lhs_" + kind + "_dimensions", sides[0]);
    Add(numbers, "rhs_" + kind + "_dimensions", sides[1]);
  }
  Add(op.attributes, "dot_dimension_numbers", std::move(numbers));
}

// Pairs, as a pretty form lists them, become all firsts and then all seconds.
void Unzip(std::vector<ValueId>& values) {
  std::vector<ValueId> sorted;
  for (const size_t side : {0, 1}) {
    for (size_t i = side; i < values.size(); i += 2)
      sorted.push_back(values[i]);
  }
  values = std::move(sorted);
}

class Parser {
 public:
  explicit Parser(std::string_view text)
      : module_{text}, in_(text), attributes_(in_, module_) {}

  absl::StatusOr<Module> Parse() && {
    while (!in_.AtEnd()) {
      if (in_.Peek() == '#' || in_.Peek() == '!') {
        attributes_.ReadAlias();
      } else if (in_.Accept("{-#")) {
        ReadResources("#-}");
      } else {
        AddFunctions(ReadOperation());
      }
    }
    QCAST_RETURN_IF_ERROR(in_.status());
    return std::move(module_);
  }

 private:
  struct Results {
    std::string_view name;
    int64_t count = 1;
    ValueId first = 0;
  };

  void AddFunctions(Operation op) {
    const char* start = op.text.data();
    if (op.name == "builtin.module" && op.regions.size() == 1) {
      module_.attributes = std::move(op.attributes);
      for (Operation& inner : op.regions[0].operations)
        AddFunctions(std::move(inner));
    } else if (op.name == "func.func") {
      const std::string name = op.attributes["sym_name"].String();
      if (!module_.function_indices.emplace(name, module_.functions.size())
               .second) {
        in_.Fail("there are two functions '" + name + "'", start);
      }
      module_.functions.push_back(std::move(op));
    } else if (!op.results.empty()) {
      in_.Fail("expected a function", start);
    }
  }

  // Nested dictionaries, whose strings are the blobs.
  void ReadResources(std::string_view close) {
    const AttributeParser::Level level(attributes_);
    in_.List(close, [&] {
      const std::string key =
          Unquote(in_.Peek() == '"' ? in_.String() : in_.Word());
      in_.Expect(":");
      if (in_.Accept("{")) {
        ReadResources("}");
      } else {
        module_.resources[key] = attributes_.Read().text;
      }
    });
  }

  void Define(Results results) {
    if (!names_.emplace(results.name, results).second) {
      const char* start = results.name.data();
      in_.Fail(std::string(results.name) + " is defined twice", start);
    }
    defined_.push_back(results.name);
  }

  // Forgets the names that were defined since there were so many.
  void Leave(size_t scope) {
    for (; defined_.size() > scope; defined_.pop_back()) {
      names_.erase(defined_.back());
    }
  }

  ValueId NewValue(Type type, std::string_view location = {}) {
    module_.values.push_back({std::move(type), location});
    return static_cast<ValueId>(module_.values.size() - 1);
  }

  int64_t ReadCount() {
    return static_cast<int64_t>(
        ParseElement(in_.Number(), ElementType::UINT32).value_or(0));
  }

  void ReadOperand(Operation& op) {
    const char* start = in_.Here();
    const auto found = names_.find(in_.Name('%'));
    const int64_t index = in_.Accept("#") ? ReadCount() : 0;
    if (found == names_.end() || index >= found->second.count) {
      in_.Fail(std::string(in_.Since(start)) + " is not defined", start);
      return;
    }
    op.operands.push_back(found->second.first + static_cast<int>(index));
    module_.mentions.push_back(
        {Mention::Kind::kValue, in_.Since(start), op.operands.back()});
  }

  // Up to the closing parenthesis. Returns the attributes of each.
  Attribute ReadArguments(Region& region) {
    Attribute list = {kList};
    in_.List(")", [&] {
      std::string_view name;
      if (in_.Peek() == '%') {  // A declaration has only types.
        name = in_.Name('%');
        in_.Expect(":");
      }
      Type type = attributes_.ReadType();
      attributes_.ReadEntries(list.items.emplace_back());
      region.arguments.push_back(
          NewValue(std::move(type), attributes_.ReadLocation()));
      if (!name.empty()) Define({name, 1, region.arguments.back()});
    });
    return list;
  }

  void ReadRegion(Region& region) {
    const AttributeParser::Level level(attributes_);
    const size_t scope = defined_.size();
    in_.Expect("{");
    if (in_.Peek() == '^') {
      in_.Name('^');
      if (in_.Accept("(")) ReadArguments(region);
      in_.Expect(":");
    }
    while (in_.ok() && !in_.Accept("}")) {
      if (in_.Peek() == '^') in_.Fail("qcast reads only one block to a region");
      region.operations.push_back(ReadOperation());
    }
    Leave(scope);
  }

  void ReadProperties(Operation& op) {
    if (!in_.Accept("<")) return;
    attributes_.ReadEntries(op.attributes);
    in_.Expect(">");
  }

  std::vector<Type> ReadGeneric(Operation& op) {
    in_.Expect("(");
    in_.List(")", [&] { ReadOperand(op); });
    ReadProperties(op);
    if (in_.Accept("(")) {
      in_.List(")", [&] { ReadRegion(op.regions.emplace_back()); });
    }
    attributes_.ReadEntries(op.attributes);
    in_.Expect(":");
    attributes_.ReadTypes();
    in_.Expect("->");
    return attributes_.ReadTypes();
  }

  void ReadKeywordAttributes(Operation& op) {
    if (in_.AcceptWord("attributes")) attributes_.ReadEntries(op.attributes);
  }

  void ReadModule(Operation& op) {
    if (in_.Peek() == '@') in_.Name('@');
    ReadKeywordAttributes(op);
    ReadRegion(op.regions.emplace_back());
  }

  void ReadFunction(Operation& op) {
    if (!in_.PeekWord().empty()) {
      Add(op.attributes, "sym_visibility", attributes_.Read());
    }
    if (in_.Peek() != '@') in_.Expect("@");
    Add(op.attributes, "sym_name", attributes_.Read());
    Region& body = op.regions.emplace_back();
    in_.Expect("(");
    Add(op.attributes, "arg_attrs", ReadArguments(body));
    if (in_.Accept("->")) {
      Region results;
      if (in_.Accept("(")) {
        Add(op.attributes, "res_attrs", ReadArguments(results));
      } else {
        attributes_.ReadType();
      }
    }
    ReadKeywordAttributes(op);
    if (in_.Peek() == '{') ReadRegion(body);
  }

  std::vector<Type> ReadWhile(Operation& op) {
    std::vector<std::string_view> names;
    in_.Expect("(");
    in_.List(")", [&] {
      names.push_back(in_.Name('%'));
      in_.Expect("=");
      ReadOperand(op);
    });
    std::vector<Type> types;
    for (size_t i = 0; i < names.size() && in_.ok(); ++i) {
      in_.Expect(i == 0 ? ":" : ",");
      types.push_back(attributes_.ReadType());
    }
    ReadKeywordAttributes(op);
    for (const char* keyword : {"cond", "do"}) {
      const size_t scope = defined_.size();
      Region& region = op.regions.emplace_back();
      for (size_t i = 0; i < types.size(); ++i) {
        Define(
            {names[i], 1, region.arguments.emplace_back(NewValue(types[i]))});
      }
      in_.Expect(keyword);
      ReadRegion(region);
      Leave(scope);
    }
    return types;
  }

  // [start:limit:stride, ...]
  void ReadRanges(Operation& op) {
    std::vector<Attribute> lists(3, {kList});
    const auto read = [&](int list, std::string_view number) {
      lists[list].items.push_back({.kind = kNumber, .text = number});
    };
    in_.List("]", [&] {
      read(0, in_.Number());
      in_.Expect(":");
      read(1, in_.Number());
      read(2, in_.Accept(":") ? in_.Number() : "1");
    });
    Add(op.attributes, "start_indices", lists[0]);
    Add(op.attributes, "limit_indices", lists[1]);
    Add(op.attributes, "strides", lists[2]);
  }

  void ReadKeyword(Operation& op) {
    const std::string_view word = in_.Word();
    if (word == "applies" || in_.Accept("=")) {
      Add(op.attributes, word, attributes_.Read(/*numbers_have_types=*/false));
    } else if (word == "init") {
      in_.Expect(":");
    } else if (op.name == "stablehlo.compare") {
      Add(op.attributes,
          op.operands.empty() ? "comparison_direction" : "compare_type",
          {.kind = kWord, .text = word});
    }
  }

  // The other pretty forms list operands, keywords and attributes, and then
  // give a type: that of a function, or a list that ends with the results'.
  std::vector<Type> ReadPretty(Operation& op, int64_t results) {
    while (in_.ok() && !in_.Accept(":")) {
      const char next = in_.Peek();
      const std::string_view word = in_.PeekWord();
      if (next == '}' || word == "loc") return {};
      if (word == "dense" || word == "dense_resource" || word == "sparse") {
        Add(op.attributes, "value", attributes_.Read());
        const Type type = op.attributes.items.back().type;
        attributes_.ReadEntries(op.attributes);
        return std::vector(std::min<int64_t>(results, 1), type);
      }
      if (in_.Accept(",") || in_.Accept("(") || in_.Accept(")")) continue;
      if (next == '%') {
        ReadOperand(op);
      } else if (next == '{' || (next == '<' && !op.name.starts_with("sdy."))) {
        ReadProperties(op);
        attributes_.ReadEntries(op.attributes);
      } else if (op.name == "stablehlo.slice" && in_.Accept("[")) {
        ReadRanges(op);
      } else if (!word.empty()) {
        ReadKeyword(op);
      } else {
        Add(op.attributes, next == '@' ? "callee" : "name",
            attributes_.Read(/*numbers_have_types=*/false));
      }
    }
    std::vector<Type> types = attributes_.ReadTypes();
    while (in_.Accept(",")) types.push_back(attributes_.ReadType());
    if (in_.Accept("->")) return attributes_.ReadTypes();
    return {types.end() - std::min<int64_t>(results, std::ssize(types)),
            types.end()};
  }

  void ReadReducer(Operation& op) {
    Unzip(op.operands);
    if (!in_.AcceptWord("reducer")) return;
    Region& body = op.regions.emplace_back();
    while (in_.Accept("(")) ReadArguments(body);
    Unzip(body.arguments);
    ReadRegion(body);
  }

  std::vector<Type> ReadRest(Operation& op, int64_t results) {
    if (in_.Peek() == '"') {
      const std::string_view name = in_.String();
      if (in_.ok()) op.name = name.substr(1, name.size() - 2);
      return ReadGeneric(op);
    }
    op.name = in_.Word();
    if (op.name == "call") op.name = "func.call";
    if (op.name == "return") op.name = "func.return";
    if (op.name == "module") op.name = "builtin.module";
    std::vector<Type> types;
    if (op.name == "builtin.module") {
      ReadModule(op);
    } else if (op.name == "func.func") {
      ReadFunction(op);
    } else if (op.name == "stablehlo.while") {
      types = ReadWhile(op);
    } else if (op.name == "sdy.mesh") {  // It has no type.
      in_.Name('@');
      in_.Expect("=");
      in_.Balanced();
      attributes_.ReadEntries(op.attributes);
    } else {
      types = ReadPretty(op, results);
      Respell(op);
      if (op.name == "stablehlo.reduce") ReadReducer(op);
    }
    return types;
  }

  Operation ReadOperation() {
    std::vector<Results> groups;
    int64_t count = 0;
    if (in_.Peek() == '%') {
      in_.List("=", [&] {
        Results& group = groups.emplace_back(Results{in_.Name('%')});
        if (in_.Accept(":")) group.count = ReadCount();
        count += group.count;
      });
    }
    const char* start = in_.Here();
    const size_t scope = defined_.size();
    Operation op = {.first_inner = static_cast<ValueId>(module_.values.size())};
    std::vector<Type> types = ReadRest(op, count);
    Leave(scope);
    op.text = in_.Since(start);
    op.location = attributes_.ReadLocation();
    if (!groups.empty() && count != std::ssize(types)) {
      in_.Fail(absl::StrCat("it has ", count, " results and ", types.size(),
                            " types for them"),
               start);
      return op;
    }
    auto next = static_cast<ValueId>(module_.values.size());
    for (Type& type : types) op.results.push_back(NewValue(std::move(type)));
    if (op.name == "stablehlo.constant" && types.size() == 1) {
      module_.values.back().constant = op.text;
    }
    for (Results& group : groups) {
      group.first = std::exchange(next, next + static_cast<int>(group.count));
      Define(group);
    }
    return op;
  }

  Module module_;
  Scanner in_;
  AttributeParser attributes_;
  std::unordered_map<std::string_view, Results> names_;
  std::vector<std::string_view> defined_;
};

}  // namespace

absl::StatusOr<Module> ParseModule(std::string_view text) {
  // Values are numbered in 32 bits, and each takes some characters.
  constexpr uint64_t kMaxBytes = uint64_t{1} << 32;
  QCAST_REQUIRE(text.size() < kMaxBytes,
                "qcast reads up to 4 GiB of MLIR. Export the weights as "
                "arguments, and give them with --params.");
  return Parser(text).Parse();
}

}  // namespace qcast::mlir
