#include "formats/mlir/mlir_text.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "formats/mlir/metadata.h"
#include "formats/mlir/scanner.h"
#include "formats/mlir/text.h"
#include "formats/mlir/tfl_dialect.h"
#include "formats/tflite/fields.h"
#include "formats/tflite/sparse.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "quant/type_text.h"

namespace qcast {
namespace mlir {
namespace {

using enum OpCode;
using Items = std::vector<std::string>;

constexpr int64_t kMostShownElements = 16;

// MLIR has none for the 64-bit bias.
bool HasQuantType(const Tensor& tensor) {
  return tensor.quantization && BitWidth(tensor.type) <= 32;
}

bool HasRange(const Tensor& tensor) {
  return tensor.is_float() &&
         tensor.stored_range.min < tensor.stored_range.max &&
         CalibratedType::Create(tensor.stored_range).ok();
}

std::string TypeOf(const Tensor& tensor) {
  const std::string element = HasQuantType(tensor)
                                  ? ToString(*tensor.quantization)
                                  : ElementName(tensor.type);
  if (tensor.is_constant() || tensor.is_variable) {
    return TensorText(tensor.shape, element);
  }
  // A file that leaves shapes open gives them rank zero.
  return tensor.rank() == 0 && !tensor.has_rank
             ? "tensor<*x" + element + ">"
             : TensorText(tensor.open_shape(), element);
}

// A symbol for each subgraph. The dialect needs the first to be `main`.
std::vector<std::string> FunctionNames(const Model& model) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (const Subgraph& graph : model.subgraphs) {
    std::string name = names.empty() ? "main" : graph.name;
    while (name.empty() || !taken.insert(name).second) {
      absl::StrAppend(&name, "subgraph_", names.size());
    }
    names.push_back(name);
  }
  return names;
}

class FunctionPrinter {
 public:
  FunctionPrinter(const Model& model, int index, const MlirOptions& options,
                  const std::vector<std::string>& functions, std::string& text)
      : model_(model),
        index_(index),
        graph_(model.subgraphs[index]),
        options_(options),
        functions_(functions),
        text_(text),
        values_(graph_.tensors.size()) {}

  void Print() && {
    PrintHeading();
    for (const TensorId id : graph_.inputs) PrintRange(id);
    for (const Operator& op : graph_.operators) PrintOperator(op);
    const std::string results = Values(graph_.outputs);
    absl::StrAppend(&text_, "    return",
                    results.empty() ? ""
                                    : absl::StrCat(" ", results, " : ",
                                                   Types(graph_.outputs)),
                    "\n  }\n");
  }

 private:
  std::string Symbol(int64_t subgraph) const {
    if (subgraph == 0) return "@main";
    const bool exists = subgraph > 0 && subgraph < std::ssize(functions_);
    return "@" + Quoted(exists ? functions_[subgraph] : "absent");
  }

  std::string NamesOf(const std::vector<TensorId>& ids) const {
    return Quoted(absl::StrJoin(ids, ",", [&](std::string* out, TensorId id) {
      const std::string& name = graph_.tensors[id].name;
      *out += name.empty() ? absl::StrCat("tensor_", id)
                           : absl::StrReplaceAll(name, {{",", "_"}});
    }));
  }

  void PrintHeading() {
    Items attributes;
    EntryPoint entry;
    const bool is_entry = IsEntryPoint(model_, index_);
    if (is_entry) {
      attributes.push_back(
          absl::StrCat("tf.entry_function = {inputs = ", NamesOf(graph_.inputs),
                       ", outputs = ", NamesOf(graph_.outputs), "}"));
    }
    if (is_entry && !model_.signatures.empty()) {
      entry = EntryOf(model_, index_);
      attributes.push_back("tf_saved_model.exported_names = [" +
                           Quoted(entry.key) + "]");
    }
    const auto port = [&](TensorId id, const Items& names, size_t position) {
      return TypeOf(graph_.tensors[id]) +
             (names.empty() ? ""
                            : " {tf_saved_model.index_path = [" +
                                  Quoted(names[position]) + "]}");
    };
    Items arguments;
    for (const TensorId id : graph_.inputs) {
      values_[id] = absl::StrCat("%arg", arguments.size());
      arguments.push_back(absl::StrCat(values_[id], ": ",
                                       port(id, entry.inputs, arguments.size()),
                                       Location(graph_.tensors[id].name)));
    }
    Items results;
    for (const TensorId id : graph_.outputs) {
      results.push_back(port(id, entry.outputs, results.size()));
    }
    absl::StrAppend(&text_, "  func.func ", is_entry ? "" : "private ",
                    Symbol(index_), "(", absl::StrJoin(arguments, ", "),
                    ") -> (", absl::StrJoin(results, ", "), ")",
                    Braced(" attributes ", attributes), " {\n");
  }

  std::string NewValue() { return absl::StrCat("%", count_++); }

  // What MLIR's quantized types cannot say.
  void AddOwnType(const Tensor& tensor, Items& attributes) const {
    if (tensor.quantization && !HasQuantType(tensor)) {
      attributes.push_back(absl::StrCat(
          kTypeAttribute, " = ", Quoted(ToString(*tensor.quantization))));
    }
    if (!tensor.has_blocks()) return;
    attributes.push_back(absl::StrCat(kBlockAttribute, " = ",
                                      tensor.quantization->block_size()));
    if (!options_.elides) {
      attributes.push_back(absl::StrCat(
          kScalesAttribute, " = ", Hex(tensor.quantization->block_scales())));
    }
  }

  void PrintConstant(const std::string& value, Tensor tensor) {
    if (tensor.is_sparse && tensor.is_constant() && !options_.elides) {
      tensor = Densify(tensor).value_or(tensor);
    }
    const bool is_quantized = HasQuantType(tensor);
    const std::string stored =
        TensorText(tensor.shape, ElementName(tensor.type));
    const std::string type =
        is_quantized ? TensorText(tensor.shape, ToString(*tensor.quantization))
                     : stored;
    absl::StrAppend(&text_, "    ", value, " = \"tfl.pseudo_",
                    is_quantized ? "qconst" : "const", "\"() {value = ");
    Items attributes = {""};
    if (!tensor.is_constant() && !tensor.is_external) {
      absl::StrAppend(&text_, "dense<", tensor.is_float() ? "0.0" : "0",
                      "> : ", stored);
      attributes.emplace_back("tfl.is_variable");
    } else if (tensor.type == ElementType::STRING) {
      absl::StrAppend(&text_, "dense<\"\"> : ", stored);
      attributes.push_back(
          absl::StrCat(kBytesAttribute, " = ", Hex(tensor.data)));
    } else if (!tensor.is_dense_constant() || BitWidth(tensor.type) == 0 ||
               (options_.elides &&
                tensor.num_elements() > kMostShownElements)) {
      absl::StrAppend(&text_, "dense_resource<__elided__> : ", stored);
    } else {
      AppendElements(tensor, text_);
    }
    if (is_quantized) attributes.push_back("qtype = " + type);
    AddOwnType(tensor, attributes);
    absl::StrAppend(&text_, absl::StrJoin(attributes, ", "), "} : () -> ", type,
                    Location(tensor.name), "\n");
  }

  // Prints a constant, a state or the absent operand where it is first used.
  const std::string& Value(TensorId id) {
    std::string& value = id == kNoTensor ? none_ : values_[id];
    if (!value.empty()) return value;
    value = NewValue();
    if (id == kNoTensor) {
      absl::StrAppend(&text_, "    ", value,
                      " = \"tfl.no_value\"() {value} : () -> none\n");
    } else {
      Tensor& tensor = graph_.tensors[id];
      tensor.has_rank = true;
      tensor.shape_signature.clear();
      PrintConstant(value, tensor);
      if (!tensor.is_constant()) PrintRange(id);
    }
    return value;
  }

  std::string Values(const std::vector<TensorId>& ids) {
    return absl::StrJoin(
        ids, ", ", [&](std::string* out, TensorId id) { *out += Value(id); });
  }

  std::string Types(const std::vector<TensorId>& ids) const {
    return absl::StrJoin(ids, ", ", [&](std::string* out, TensorId id) {
      *out += id == kNoTensor ? "none" : TypeOf(graph_.tensors[id]);
    });
  }

  void PrintRange(TensorId id) {
    const Tensor& tensor = graph_.tensors[id];
    if (!HasRange(tensor)) return;
    const std::string plain = std::exchange(values_[id], NewValue());
    absl::StrAppend(
        &text_, "    ", values_[id], " = \"quantfork.stats\"(", plain,
        ") {layerStats = dense<[", FloatText(tensor.stored_range.min), ", ",
        FloatText(tensor.stored_range.max), "]> : tensor<2xf32>} : (",
        TypeOf(tensor), ") -> ", TypeOf(tensor), "\n");
  }

  std::string Name(const Operator& op) const {
    if (options_.shows_casts && IsCast(op) && op.input(0) != kNoTensor &&
        !op.outputs.empty()) {
      const Tensor& from = graph_.tensors[op.inputs[0]];
      const Tensor& to = graph_.tensors[op.outputs[0]];
      if (from.is_float() && HasQuantType(to)) return "quant.qcast";
      if (HasQuantType(from) && to.is_float()) return "quant.dcast";
    }
    if (IsCustom(op.code) || !HasTflForm(op)) return "tfl.custom";
    if (op.code == IF) return "tf.If";
    if (op.code == STABLEHLO_COMPOSITE) return "stablehlo.composite";
    return "tfl." + absl::AsciiStrToLower(op.name());
  }

  Items Options(const Operator& op) const {
    const Table options = OptionsOf(op);
    Items items;
    for (const FieldInfo& field : FieldsOf(OptionsType(op.code))) {
      const auto own =
          std::ranges::find(options.fields(), field.name, &Table::Field::first);
      const Table::Value& value =
          own != options.fields().end() ? own->second : field.fallback;
      std::optional<std::string> text = OptionText(field, value);
      if (NamesSubgraphs(field)) {
        text =
            field.bits > 0
                ? Symbol(options.Int(field.name))
                : "[" +
                      absl::StrJoin(options.Get<Table::Ints>(field.name), ", ",
                                    [&](std::string* out, int64_t index) {
                                      *out += Symbol(index);
                                    }) +
                      "]";
      }
      if (text) items.push_back(absl::StrCat(field.name, " = ", *text));
    }
    return items;
  }

  Items OwnAttributes(const Operator& op) const {
    const qcast::Attributes& attributes = op.attributes;
    switch (op.code) {
      case WHILE:
        return {};
      case IF:
        return {"then_branch = " + Symbol(attributes.then_subgraph_index),
                "else_branch = " + Symbol(attributes.else_subgraph_index),
                "is_stateless = false"};
      case CALL_ONCE:
        return {
            "session_init_function = " +
            Quoted(Unquote(Symbol(attributes.init_subgraph_index).substr(1)))};
      case STABLEHLO_COMPOSITE: {
        const Table options = OptionsOf(op);
        return {"name = " + Quoted(attributes.name),
                "composite_attributes = " +
                    CompositeAttributesText(
                        options.Get<Buffer>("composite_attributes")),
                "decomposition = " +
                    Symbol(attributes.decomposition_subgraph_index),
                absl::StrCat("version = ", options.Int("version"), " : i32")};
      }
      default:
        return IsCustom(op.code) ? Items() : Options(op);
    }
  }

  Items Attributes(const Operator& op, const std::string& name) const {
    Items items = OwnAttributes(op);
    if (name == "tfl.custom") {
      items.push_back("custom_code = " + Quoted(op.name()));
      items.push_back(
          "custom_option = #tfl<const_bytes : " + Hex(op.custom_options) + ">");
      if (!IsCustom(op.code)) {
        items.push_back(
            absl::StrCat(kBuiltinAttribute, " = ", static_cast<int>(op.code)));
      }
      if (op.version > 1) {
        items.push_back(absl::StrCat(kVersionAttribute, " = ", op.version));
      }
    }
    if (name == "tfl.quantize") items.push_back("qtype = " + Types(op.outputs));
    if (op.outputs.size() == 1)
      AddOwnType(graph_.tensors[op.outputs[0]], items);
    for (size_t i = 0;
         i < std::min(op.intermediates.size(), kIntermediates.size()); ++i) {
      const Tensor& tensor = graph_.tensors[op.intermediates[i]];
      items.push_back(absl::StrCat(
          kIntermediates[i], " = ",
          HasRange(tensor)
              ? TensorText(tensor.shape, ToString(*CalibratedType::Create(
                                             tensor.stored_range)))
              : TypeOf(tensor)));
    }
    if (op.is_volatile) items.emplace_back("volatile");
    return items;
  }

  // A region of a WHILE, which calls that subgraph.
  std::string CallingRegion(int index) {
    if (index < 0 || index >= std::ssize(model_.subgraphs)) return "{}";
    const Subgraph& callee = model_.subgraphs[index];
    const auto list = [&](const std::vector<TensorId>& ids) {
      std::pair<Items, Items> values;
      for (const TensorId id : ids) {
        values.first.push_back(NewValue());
        values.second.push_back(TypeOf(callee.tensors[id]));
      }
      return values;
    };
    const auto [inputs, input_types] = list(callee.inputs);
    const auto [outputs, output_types] = list(callee.outputs);
    Items arguments;
    for (size_t i = 0; i < inputs.size(); ++i) {
      arguments.push_back(inputs[i] + ": " + input_types[i]);
    }
    const std::string results = absl::StrJoin(outputs, ", ");
    const std::string types = "(" + absl::StrJoin(output_types, ", ") + ")";
    return absl::StrCat(
        "{\n    ^bb0(", absl::StrJoin(arguments, ", "), "):\n      ", results,
        results.empty() ? "" : " = ", "func.call ", Symbol(index), "(",
        absl::StrJoin(inputs, ", "), ") : (", absl::StrJoin(input_types, ", "),
        ") -> ", types, "\n      \"tfl.yield\"(", results, ") : ", types,
        " -> ()\n    }");
  }

  // The dialect has every optional operand, and no option for a shape.
  std::vector<TensorId> Operands(const Operator& op) {
    std::vector<TensorId> ids = op.inputs;
    const OpDescription* description = FindDescription(op.code);
    if (description == nullptr || IsCustom(op.code)) return ids;
    ids.resize(std::max(ids.size(), description->inputs.size()), kNoTensor);
    if (op.code == RESHAPE &&
        (ids[1] == kNoTensor || graph_.tensors[ids[1]].rank() != 1)) {
      const auto& sizes = op.attributes.new_shape;
      ids[1] =
          AddInt32Constant(graph_, "",
                           sizes == qcast::Attributes::Ints{0}
                               ? std::vector<int>()
                               : std::vector<int>(sizes.begin(), sizes.end()));
      values_.emplace_back();
    }
    return ids;
  }

  void PrintOperator(const Operator& op) {
    const std::vector<TensorId> inputs = Operands(op);
    const std::string operands = Values(inputs);
    const std::string name = Name(op);
    std::string regions = name == "tfl.lstm" ? " ({})" : "";
    if (op.code == WHILE) {
      regions = " (" + CallingRegion(op.attributes.cond_subgraph_index);
      regions += ", " + CallingRegion(op.attributes.body_subgraph_index) + ")";
    }
    Items names;
    for (const TensorId id : op.outputs) {
      values_[id] = NewValue();
      names.push_back(Quoted(graph_.tensors[id].name));
    }
    const std::string results = Values(op.outputs);
    const bool is_single = op.outputs.size() == 1;
    absl::StrAppend(
        &text_, "    ", results, results.empty() ? "" : " = ", Quoted(name),
        "(", operands, ")", regions, Braced(" ", Attributes(op, name)), " : (",
        Types(inputs), ") -> ",
        is_single ? Types(op.outputs) : "(" + Types(op.outputs) + ")",
        is_single       ? Location(graph_.tensors[op.outputs[0]].name)
        : names.empty() ? ""
                        : " loc(fused[" + absl::StrJoin(names, ", ") + "])",
        "\n");
    for (const TensorId id : op.outputs) PrintRange(id);
  }

  const Model& model_;
  int index_;
  Subgraph graph_;
  const MlirOptions& options_;
  const std::vector<std::string>& functions_;
  std::string& text_;
  std::vector<std::string> values_;  // By tensor.
  std::string none_;
  int count_ = 0;
};

}  // namespace
}  // namespace mlir

std::string ToMlir(const Model& model, const MlirOptions& options) {
  std::vector<std::string> attributes;
  if (!options.elides) attributes = mlir::MetadataAttributes(model);
  if (!model.signatures.empty())
    attributes.emplace_back("tf_saved_model.semantics");
  std::string text =
      "module" + mlir::Braced(" attributes ", attributes) + " {\n";
  const std::vector<std::string> functions = mlir::FunctionNames(model);
  for (int index = 0; index < std::ssize(model.subgraphs); ++index) {
    mlir::FunctionPrinter(model, index, options, functions, text).Print();
  }
  text += "}\n";
  return text;
}

}  // namespace qcast
