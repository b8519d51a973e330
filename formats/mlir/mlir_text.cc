#include "formats/mlir/mlir_text.h"

#include <bit>
#include <cmath>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "formats/tflite/fields.h"
#include "quant/type_text.h"

namespace qcast {
namespace {

constexpr int64_t kMaxPrintedElements = 16;

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool is_plain = absl::ascii_isprint(c) && c != '"' && c != '\\';
    quoted += is_plain ? std::string(1, c)
                       : absl::StrFormat("\\%02X", static_cast<uint8_t>(c));
  }
  return quoted + "\"";
}

// MLIR writes infinity and NaN as their bits.
std::string Real(float value) {
  return std::isfinite(value)
             ? RealToString(value)
             : absl::StrFormat("0x%08X", std::bit_cast<uint32_t>(value));
}

std::string StorageName(ElementType type) {
  const std::string name = ToString(type);
  if (type == ElementType::BOOL) return "i1";
  if (type == ElementType::BFLOAT16) return "bf16";
  if (name.starts_with("int")) return "i" + name.substr(3);
  if (name.starts_with("uint")) return "ui" + name.substr(4);
  if (name.starts_with("float") && BitWidth(type) > 8) {
    return "f" + name.substr(5);
  }
  if (name.starts_with("complex")) {
    return absl::StrCat("complex<f", BitWidth(type) / 2, ">");
  }
  return absl::StrCat("!tfl.type<", Quoted(name), ">");
}

// MLIR has none for the 64-bit bias, nor before version 21 for blocks.
bool HasQuantType(const Tensor& tensor) {
  return tensor.quantization && BitWidth(tensor.type) <= 32 &&
         !tensor.has_blocks();
}

std::string ElementName(const Tensor& tensor) {
  if (HasQuantType(tensor)) {
    return ToString(*tensor.quantization);
  }
  if (const Range range = tensor.stored_range;
      tensor.is_float() && !tensor.is_constant() && range.min < range.max) {
    return ToString(*CalibratedType::Create(range));
  }
  return StorageName(tensor.type);
}

std::string TensorType(const Shape& shape, const std::string& element) {
  std::string text = "tensor<";
  for (const int size : shape) {
    absl::StrAppend(&text, size < 0 ? "?" : absl::StrCat(size), "x");
  }
  return absl::StrCat(text, element, ">");
}

std::string TypeOf(const Tensor& tensor) {
  return TensorType(tensor.open_shape(), ElementName(tensor));
}

std::string Nested(std::span<const std::string> items,
                   std::span<const int> shape) {
  if (shape.empty()) return items[0];
  const size_t size = items.size() / shape[0];
  std::vector<std::string> parts;
  for (size_t start = 0; start < items.size(); start += size) {
    parts.push_back(Nested(items.subspan(start, size), shape.subspan(1)));
  }
  return absl::StrCat("[", absl::StrJoin(parts, ", "), "]");
}

std::string ValueOf(const Tensor& tensor) {
  std::vector<std::string> items;
  if (tensor.is_dense_constant() &&
      tensor.num_elements() <= kMaxPrintedElements) {
    VisitElementType(tensor.type, [&]<typename T>(T) {
      for (const T value : tensor.values<T>()) {
        if constexpr (std::is_same_v<T, float>) {
          items.push_back(Real(value));
        } else if constexpr (std::is_integral_v<T>) {
          items.push_back(tensor.type != ElementType::BOOL
                              ? std::to_string(value)
                          : value != 0 ? "true"
                                       : "false");
        }
      }
    });
  }
  if (items.empty()) return "\"elided\"";
  return absl::StrCat("dense<", Nested(items, tensor.shape), "> : ",
                      TensorType(tensor.shape, StorageName(tensor.type)));
}

std::string AttributeValue(const std::string& name, const Table::Value& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    const std::map<std::string, std::vector<std::string>> enumerations = {
        {"padding", {"SAME", "VALID"}},
        {"fused_activation_function",
         {"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"}}};
    const auto names = enumerations.find(name);
    return names != enumerations.end() && *number >= 0 &&
                   *number < std::ssize(names->second)
               ? Quoted(names->second[*number])
               : absl::StrCat(*number);
  }
  if (const auto* real = std::get_if<float>(&value)) {
    return Real(*real) + " : f32";
  }
  if (const auto* text = std::get_if<std::string>(&value)) return Quoted(*text);
  if (const auto* bytes = std::get_if<Buffer>(&value)) {
    return Quoted("0x" + absl::BytesToHexString(std::string(bytes->view())));
  }
  std::vector<std::string> items;
  if (const auto* ints = std::get_if<Table::Ints>(&value)) {
    for (const int64_t item : *ints) items.push_back(absl::StrCat(item));
  } else if (const auto* reals = std::get_if<Table::Reals>(&value)) {
    for (const float item : *reals) items.push_back(Real(item) + " : f32");
  }
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

class FunctionPrinter {
 public:
  explicit FunctionPrinter(const Subgraph& graph)
      : graph_(graph), values_(graph.tensors.size()) {}

  std::string Print(int index) && {
    std::vector<std::string> arguments;
    for (const TensorId id : graph_.inputs) {
      values_[id] = absl::StrCat("%arg", arguments.size());
      arguments.push_back(absl::StrCat(
          values_[id], ": ", TypeOf(graph_.tensors[id]), Location(id)));
    }
    for (const Operator& op : graph_.operators) PrintOperator(op);
    const std::string results = Values(graph_.outputs);
    return absl::StrCat(
        "  func.func @subgraph_", index, "(", absl::StrJoin(arguments, ", "),
        ") -> (", Types(graph_.outputs), ") {\n", body_, "    return",
        results.empty()
            ? ""
            : absl::StrCat(" ", results, " : ", Types(graph_.outputs)),
        "\n  }\n");
  }

 private:
  std::string Location(TensorId id) const {
    const std::string& name = graph_.tensors[id].name;
    return name.empty() ? "" : absl::StrCat(" loc(", Quoted(name), ")");
  }

  std::string NewValue() { return absl::StrCat("%", count_++); }

  // Prints a constant, a state or the absent operand where it is first used.
  const std::string& Value(TensorId id) {
    std::string& value = id == kNoTensor ? none_ : values_[id];
    if (!value.empty()) return value;
    value = NewValue();
    if (id == kNoTensor) {
      absl::StrAppend(&body_, "    ", value,
                      " = \"tfl.no_value\"() : () -> none\n");
      return value;
    }
    const Tensor& tensor = graph_.tensors[id];
    absl::StrAppend(
        &body_, "    ", value, " = ",
        tensor.is_constant()
            ? absl::StrCat("\"tfl.const\"() {value = ", ValueOf(tensor), "}")
            : "\"tfl.state\"()",
        " : () -> ", TypeOf(tensor), Location(id), "\n");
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

  std::string Name(const Operator& op) const {
    if (IsCast(op) && op.input(0) != kNoTensor && !op.outputs.empty()) {
      const Tensor& from = graph_.tensors[op.inputs[0]];
      const Tensor& to = graph_.tensors[op.outputs[0]];
      if (from.is_float() && HasQuantType(to)) return "quant.qcast";
      if (HasQuantType(from) && to.is_float()) return "quant.dcast";
    }
    return IsCustom(op.code) ? "tfl.custom"
                             : "tfl." + absl::AsciiStrToLower(op.name());
  }

  std::string Attributes(const Operator& op) const {
    std::vector<std::string> items;
    if (IsCustom(op.code)) {
      items.push_back("custom_code = " + Quoted(op.custom_code));
    }
    Table options = OptionsOf(op);
    if (op.attributes.stride_h > 0 && !IsCustom(op.code))
      options.Set("padding", static_cast<int>(op.attributes.padding));
    for (const auto& [name, value] : options.fields()) {
      // Zero is what an absent option means. Padding is the one where it says
      // much.
      if (value == Table::Value(0) && name != "padding") continue;
      items.push_back(absl::StrCat(name, " = ", AttributeValue(name, value)));
    }
    if (!op.intermediates.empty()) {
      items.push_back("intermediates = [" + Types(op.intermediates) + "]");
    }
    if (op.is_volatile) items.emplace_back("volatile");
    return items.empty() ? ""
                         : absl::StrCat(" {", absl::StrJoin(items, ", "), "}");
  }

  void PrintOperator(const Operator& op) {
    const std::string operands = Values(op.inputs);
    for (const TensorId id : op.outputs) values_[id] = NewValue();
    const std::string results = Values(op.outputs);
    absl::StrAppend(&body_, "    ", results, results.empty() ? "" : " = ",
                    Quoted(Name(op)), "(", operands, ")", Attributes(op),
                    " : (", Types(op.inputs), ") -> ",
                    op.outputs.size() == 1 ? Types(op.outputs)
                                           : "(" + Types(op.outputs) + ")",
                    op.outputs.empty() ? "" : Location(op.outputs[0]), "\n");
  }

  const Subgraph& graph_;
  std::vector<std::string> values_;  // By tensor.
  std::string none_;
  std::string body_;
  int count_ = 0;
};

}  // namespace

std::string ToMlir(const Model& model) {
  std::string text = "module {\n";
  for (int index = 0; index < std::ssize(model.subgraphs); ++index) {
    text += FunctionPrinter(model.subgraphs[index]).Print(index);
  }
  return text + "}\n";
}

}  // namespace qcast
