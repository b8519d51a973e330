// From a module's public functions and attributes to a model's signatures and
// metadata.

#include "formats/mlir/reader.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_split.h"
#include "formats/mlir/importer.h"
#include "formats/mlir/metadata.h"
#include "formats/mlir/scanner.h"
#include "formats/tflite/implied.h"
#include "formats/tflite/versions.h"
#include "ir/control_flow.h"
#include "ir/op_description.h"

namespace qcast {
namespace mlir {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

const Attribute& ItemOf(const Attribute& list, size_t index) {
  return index < list.items.size() ? list.items[index] : list["(none)"];
}

// The first that is not empty.
std::string FirstOf(std::initializer_list<std::string> names) {
  return *std::ranges::find_if(
      names.begin(), names.end() - 1,
      [](const std::string& name) { return !name.empty(); });
}

// A public function, and the names of its ports.
class Entry {
 public:
  Entry(Importer& importer, const Operation& function)
      : importer_(importer),
        module_(importer.module()),
        attributes_(function.attributes),
        body_(function.regions[0]) {}

  // `params` is by the arguments' names.
  absl::Status Import(const Params& params, StablehloSource& source) {
    std::vector<std::string> names;
    for (size_t i = 0; i < body_.arguments.size(); ++i) {
      names.push_back(Unique(InputName(i)));
    }
    QCAST_ASSIGN_OR_RETURN(const auto bound, MatchParams(names, params));
    const std::string name = attributes_["sym_name"].String();
    std::vector<ElementType>& types = source.port_types.emplace_back();
    Signature signature = {FirstOf(
        {ItemOf(attributes_["tf_saved_model.exported_names"], 0).String(),
         name == "main" ? "serving_default" : name})};
    const auto build = [&](GraphBuilder& builder) -> absl::StatusOr<Values> {
      Values arguments;
      for (size_t i = 0; i < names.size(); ++i) {
        QCAST_ASSIGN_OR_RETURN(Tensor tensor, At(Argument(i, bound[i]),
                                                 "argument '", names[i], "'"));
        tensor.name = names[i];
        builder.Begin(names[i]);
        if (tensor.is_constant()) {
          arguments.push_back(builder.Whole(builder.Add(tensor)));
          continue;
        }
        if (std::ranges::count(tensor.open_shape(), kOpen) > 1) {
          builder.NoteOtherOpenSize();
        }
        signature.inputs.push_back(
            {FirstOf({PortName("arg_attrs", i), names[i]}),
             static_cast<int>(signature.inputs.size())});
        types.push_back(module_.values[body_.arguments[i]].type.tensor->type);
        arguments.push_back(builder.Whole(builder.Input(tensor)));
      }
      Frame frame = {builder};
      QCAST_ASSIGN_OR_RETURN(Values results,
                             importer_.Run(body_, arguments, frame));
      // An output has a name of its own.
      for (Value& result : results) {
        builder.Begin("result");
        if (importer_.is_tfl()) continue;
        const TensorId id = builder.Dense(result);
        result = builder.Whole(builder.Producer(id) ? id : builder.Copy(id));
      }
      return results;
    };
    QCAST_ASSIGN_OR_RETURN(signature.subgraph,
                           importer_.AddSubgraph(name, build));
    Subgraph& graph = importer_.model().subgraphs[signature.subgraph];
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      signature.outputs.push_back(
          {NameOutput(i, graph.tensors[graph.outputs[i]]),
           static_cast<int>(i)});
      types.push_back(module_.values[body_.results()[i]].type.tensor->type);
    }
    // A .tflite file need have none.
    if (!importer_.is_tfl() || name != "main" ||
        attributes_.has("tf_saved_model.exported_names")) {
      importer_.model().signatures.push_back(std::move(signature));
    }
    return absl::OkStatus();
  }

 private:
  std::string Unique(std::string name) {
    while (!importer_.is_tfl() && !taken_.insert(name).second) name += "_";
    return name;
  }

  // As TensorFlow gives them, with commas between.
  std::string ListedName(const char* side, size_t index) const {
    if (!listed_.contains(side)) {
      listed_[side] =
          absl::StrSplit(attributes_["tf.entry_function"][side].String(), ',');
    }
    const std::vector<std::string>& names = listed_[side];
    return index < names.size() ? names[index] : "";
  }

  std::string PortName(const char* side, size_t index) const {
    const Attribute& port = ItemOf(attributes_[side], index);
    return FirstOf({ItemOf(port["tf_saved_model.index_path"], 0).String(),
                    port["jax.result_info"].String(),
                    port["jax.arg_info"].String()});
  }

  // With open sizes, JAX names only the arguments of the function that this one
  // wraps.
  std::string WrappedName(ValueId argument) const {
    if (body_.operations.size() < 2) return "";
    const Operation& call = body_.operations.end()[-2];
    const Operation* callee =
        module_.FindFunction(call.attributes["callee"].String());
    if (callee == nullptr || callee->regions.empty() ||
        !call.attributes["callee"].text.starts_with("@_wrapped_")) {
      return "";
    }
    const std::vector<ValueId>& inner = callee->regions[0].arguments;
    const size_t position = PositionOf(argument, call.operands);
    return position < inner.size()
               ? module_.NameAt(module_.values[inner[position]].location)
               : "";
  }

  std::string InputName(size_t index) const {
    const ValueId id = body_.arguments[index];
    const std::string located = module_.NameAt(module_.values[id].location);
    if (located.find(',') != std::string::npos)
      return located;  // No list holds it.
    return FirstOf({ListedName("inputs", index), located,
                    PortName("arg_attrs", index), WrappedName(id),
                    absl::StrCat("arg", index)});
  }

  // Returns its name in the signature.
  std::string NameOutput(size_t index, Tensor& tensor) {
    const std::string port = PortName("res_attrs", index);
    const std::string listed = ListedName("outputs", index);
    if (!importer_.is_tfl()) {
      const size_t count = body_.results().size();
      tensor.name = Unique(FirstOf(
          {listed, port,
           count == 1 ? "result" : absl::StrCat("result[", index, "]")}));
    } else if (!listed.empty() && tensor.name.find(',') == std::string::npos) {
      tensor.name = listed;
    }
    return FirstOf({port, tensor.name});
  }

  // An input, or a constant of the array's values.
  absl::StatusOr<Tensor> Argument(size_t index, const Tensor* array) {
    QCAST_ASSIGN_OR_RETURN(Tensor tensor,
                           importer_.TypeOf(body_.arguments[index]));
    if (array == nullptr) return tensor;
    QCAST_REQUIRE(array->shape == tensor.open_shape(), "it has the shape ",
                  ToString(tensor.open_shape()), ", and '", array->name,
                  "' of --params has ", ToString(array->shape));
    QCAST_ASSIGN_OR_RETURN(const Tensor values, importer_.Widened(*array));
    QCAST_REQUIRE(values.type == tensor.type, "it is ", ToString(tensor.type),
                  ", and '", array->name, "' of --params is ",
                  ToString(array->type));
    tensor.data = values.data;
    return tensor;
  }

  Importer& importer_;
  const Module& module_;
  const Attribute& attributes_;
  const Region& body_;
  std::set<std::string> taken_;
  mutable std::map<std::string, std::vector<std::string>> listed_;
};

// `main` is first. Without tf_saved_model, a function that is not private may
// still be only a helper.
std::vector<const Operation*> FindEntries(const Module& module) {
  std::map<std::string, int> mentions;
  for (const Mention& mention : module.mentions) {
    if (mention.kind == Mention::Kind::kSymbol) {
      ++mentions[Unquote(mention.text.substr(1))];
    }
  }
  std::vector<const Operation*> entries;
  for (const Operation& function : module.functions) {
    const std::string name = function.attributes["sym_name"].String();
    const int own =
        function.attributes["sym_name"].kind == Attribute::Kind::kSymbol;
    if (function.regions.size() != 1) continue;
    if (name == "main") {
      entries.insert(entries.begin(), &function);
    } else if (function.attributes.has("tf_saved_model.exported_names") ||
               (function.attributes["sym_visibility"].String() != "private" &&
                mentions[name] == own)) {
      entries.push_back(&function);
    }
  }
  return entries;
}

std::vector<int*> SubgraphIndices(Operator& op) {
  Attributes& own = op.attributes;
  switch (op.code) {
    case OpCode::WHILE:
      return {&own.cond_subgraph_index, &own.body_subgraph_index};
    case OpCode::IF:
      return {&own.then_subgraph_index, &own.else_subgraph_index};
    case OpCode::STABLEHLO_SCATTER:
      return {&own.update_computation_subgraph_index};
    case OpCode::STABLEHLO_REDUCE_WINDOW:
      return {&own.body_subgraph_index};
    default:
      return {};
  }
}

// JAX exports loops whose results nothing reads, such as those that split a
// random key. A subgraph of StableHLO comes after the one that uses it.
void DropUnusedSubgraphs(Model& model) {
  std::vector<int> places(model.subgraphs.size(), -1);
  std::vector<Subgraph> kept;
  const auto keep = [&](auto& index) {
    if (places[index] < 0) {
      places[index] = static_cast<int>(kept.size());
      kept.emplace_back();
    }
    index = places[index];
  };
  for (Signature& signature : model.signatures) keep(signature.subgraph);
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] < 0) continue;
    for (Operator& op : model.subgraphs[i].operators) {
      for (int* index : SubgraphIndices(op)) keep(*index);
      std::ranges::for_each(op.attributes.branch_subgraph_indices, keep);
    }
    kept[places[i]] = std::move(model.subgraphs[i]);
  }
  model.subgraphs = std::move(kept);
}

// The text gives none, so they follow from the operands.
void SetVersions(Subgraph& graph) {
  for (Operator& op : graph.operators) {
    const auto are_quantized = [&](Role role) {
      const std::vector<TensorId> ids = InputsWithRole(op, role);
      return !ids.empty() && std::ranges::all_of(ids, [&](TensorId id) {
        return graph.tensors[id].quantization.has_value();
      });
    };
    op.precision =
        are_quantized(Role::kData) && graph.tensors[op.outputs[0]].quantization
            ? Precision::kInteger
        : are_quantized(Role::kWeights) ? Precision::kHybrid
                                        : Precision::kAsGiven;
    op.version = std::max(op.version, RequiredVersion(graph, op));
    op.precision = Precision::kAsGiven;
  }
}

}  // namespace
}  // namespace mlir

bool IsMlirText(std::string_view file) {
  if (file.starts_with(mlir::kByteOrderMark)) file.remove_prefix(3);
  // A flatbuffer starts with an offset, which may be any bytes.
  if (file.substr(0, 8).find('\0') != std::string_view::npos ||
      file.substr(0, 8).ends_with("TFL3")) {
    return false;
  }
  mlir::Scanner in(file);
  return in.Accept("module") || in.Accept("func.func") || in.Accept("#") ||
         in.Accept("!") || in.Accept("\"builtin.module\"") ||
         in.Accept("\"func.func\"");
}

absl::Status CheckNotBytecode(std::string_view file) {
  constexpr std::string_view kMagic = "ML\xEFR";
  QCAST_REQUIRE(
      !file.starts_with(kMagic),
      "it is MLIR bytecode, and qcast reads text. In Python, with "
      "`from jaxlib.mlir import dialects, ir` and `import "
      "jaxlib.mlir.dialects.stablehlo`, the text is "
      "dialects.stablehlo.deserialize_portable_artifact(ir.Context(), "
      "bytes).operation.get_asm(enable_debug_info=True)");
  QCAST_REQUIRE(file.find("ML\xEFR\rStableHLO") == std::string_view::npos,
                "it is a serialized jax.export.Exported, and qcast reads text. "
                "In Python, that is "
                "jax.export.deserialize(bytearray(bytes)).mlir_module()");
  return absl::OkStatus();
}

absl::StatusOr<Model> ParseMlir(std::string_view text, const Params& params) {
  if (text.starts_with(mlir::kByteOrderMark)) text.remove_prefix(3);
  QCAST_ASSIGN_OR_RETURN(const mlir::Module module, mlir::ParseModule(text));
  const std::vector<const mlir::Operation*> entries = mlir::FindEntries(module);
  QCAST_REQUIRE(!entries.empty(), "the module has no public function");
  mlir::Importer importer(module);
  StablehloSource source;
  for (const mlir::Operation* function : entries) {
    QCAST_RETURN_IF_ERROR(
        mlir::Entry(importer, *function).Import(params, source));
  }
  Model model = std::move(importer.model());
  source.has_halves = importer.has_halves();
  QCAST_RETURN_IF_ERROR(mlir::ReadMetadata(module.attributes, model));
  if (!importer.is_tfl()) {
    model.extras = Extras::Of(std::move(source));
    mlir::DropUnusedSubgraphs(model);
  }
  QCAST_RETURN_IF_ERROR(CheckStructure(model));
  ReadRegions(model);
  for (Subgraph& graph : model.subgraphs) mlir::SetVersions(graph);
  return model;
}

}  // namespace qcast
