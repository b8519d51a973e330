// Walks a model's subgraphs, and keeps track of each tensor's codes and floats.

#include "formats/stablehlo/writer.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "formats/mlir/metadata.h"
#include "formats/mlir/reader.h"
#include "formats/mlir/text.h"
#include "formats/stablehlo/kept.h"
#include "formats/stablehlo/lower.h"
#include "ir/control_flow.h"
#include "ir/convert.h"
#include "ir/op_description.h"
#include "ir/runnable.h"

namespace qcast {
namespace stablehlo {
namespace {

using enum OpCode;
using Functions = std::map<std::string, std::string>;

// These may have parameters that are known only at run time.
bool TakesOpenParameters(OpCode code) {
  return code == RESHAPE || code == BROADCAST_TO || code == FILL ||
         code == SLICE || code == STRIDED_SLICE || code == RANGE ||
         code == TRANSPOSE_CONV;
}

// Without their values no shape rule can check it, and the declared shapes
// count.
bool ParametersFit(const Subgraph& graph, const Operator& op) {
  const std::vector<TensorId> data = InputsWithRole(op, Role::kData);
  const int given = data.empty() ? 0 : graph.tensors[data[0]].rank();
  const int rank = graph.tensors[op.outputs[0]].rank();
  const bool slices = op.code == SLICE || op.code == STRIDED_SLICE;
  const Shape wanted =
      op.code == RANGE ? Shape() : Shape{slices ? given : rank};
  return op.outputs.size() == 1 && (op.code != RANGE || rank == 1) &&
         (op.code != TRANSPOSE_CONV || rank == 4) &&
         (slices ? given > 0 : op.code == RESHAPE || given <= rank) &&
         std::ranges::all_of(InputsWithRole(op, Role::kParameter),
                             [&](TensorId id) {
                               return graph.tensors[id].open_shape() == wanted;
                             });
}

// One run through a subgraph. It takes and gives floats where the subgraph has
// codes, since runtimes take no quantized types in control flow.
class Walk {
 public:
  Walk(const Model& model, int subgraph, Emitter& out, Functions& kept)
      : model_(model),
        graph_(model.subgraphs[subgraph]),
        out_(out),
        kept_(kept),
        forms_(graph_.tensors.size()) {}

  absl::Status Run(const Values& arguments) {
    // Subgraphs are inlined, so a few could stand for any number of operations.
    constexpr int64_t kMostValues = 1 << 26;
    QCAST_REQUIRE(out_.count() < kMostValues,
                  "the model is too large for StableHLO text");
    for (size_t i = 0; i < arguments.size(); ++i)
      Set(graph_.inputs[i], arguments[i], true);
    for (const Operator& op : graph_.operators) {
      const absl::Status status = Step(op);
      if (!absl::IsUnimplemented(status)) {
        QCAST_RETURN_IF_ERROR(At(status, Describe(graph_, op)));
        continue;
      }
      return Invalid("qcast cannot write ", Describe(graph_, op),
                     " as StableHLO", status.message().empty() ? "" : ": ",
                     status.message(), ". Write a .tflite file instead.");
    }
    return CheckAreSet(graph_.outputs);
  }

  Values Results(bool as_stored) {
    Values results;
    for (const TensorId id : graph_.outputs)
      results.push_back(as_stored ? Stored(id) : Real(id));
    return results;
  }

 private:
  // A tensor without a quantized type has only `real`.
  struct Forms {
    std::optional<Value> codes;
    std::optional<Value> real;
  };

  absl::Status CheckAreSet(const std::vector<TensorId>& ids) {
    for (const TensorId id : ids) {
      if (id == kNoTensor || forms_[id].codes || forms_[id].real) continue;
      const Tensor& tensor = graph_.tensors[id];
      QCAST_REQUIRE((tensor.is_dense_constant() && BitWidth(tensor.type) > 0) ||
                        tensor.is_variable,
                    "'", tensor.name,
                    "' has no values that StableHLO can hold");
      (tensor.quantization ? forms_[id].codes : forms_[id].real) =
          Value::Of(tensor);
    }
    return absl::OkStatus();
  }

  // With `is_rounded`, floats lie on the tensor's grid already.
  void Set(TensorId id, const Value& value, bool is_rounded) {
    Tensor& tensor = graph_.tensors[id];
    SetOpenShape(tensor, value.shape);
    tensor.data = {};
    if (!tensor.quantization) {
      forms_[id].real = out_.Real(value);
    } else if (value.quantization || !is_rounded) {
      forms_[id].codes = out_.Quantize(value, *tensor.quantization);
    } else {
      forms_[id].real = value;
    }
    out_.Locate(forms_[id].codes ? *forms_[id].codes : *forms_[id].real,
                tensor.name);
  }

  Value Real(TensorId id) {
    Forms& forms = forms_[id];
    if (!forms.real) forms.real = out_.Real(*forms.codes);
    return *forms.real;
  }

  Value Stored(TensorId id) {
    Forms& forms = forms_[id];
    const auto& type = graph_.tensors[id].quantization;
    if (type && !forms.codes) forms.codes = out_.Quantize(*forms.real, *type);
    return type ? *forms.codes : *forms.real;
  }

  // An input as floats, for a region. What a region makes is not seen outside.
  Values RealInputs(const Operator& op, size_t first = 0) {
    Values inputs;
    for (size_t i = first; i < op.inputs.size(); ++i)
      inputs.push_back(Real(op.inputs[i]));
    return inputs;
  }

  absl::StatusOr<Values> Call(int subgraph, const Values& arguments) {
    Walk callee(model_, subgraph, out_, kept_);
    QCAST_RETURN_IF_ERROR(callee.Run(arguments));
    return callee.Results(/*as_stored=*/false);
  }

  absl::StatusOr<Values> Control(const Operator& op) {
    const std::vector<int> called = CalledSubgraphs(op);
    if (op.code == STABLEHLO_COMPOSITE) return Call(called[0], RealInputs(op));
    const bool loops = op.code == WHILE;
    const Values inputs = RealInputs(op, loops ? 0 : 1);
    absl::Status status;
    Values types;
    std::vector<std::string> regions;
    for (const int subgraph : called) {
      regions.push_back(
          out_.Region(loops ? inputs : Values(), [&](const Values& arguments) {
            const absl::StatusOr<Values> results =
                Call(subgraph, loops ? arguments : inputs);
            status.Update(results.status());
            types = results.value_or(Values());
            // The condition is a scalar.
            if (loops && regions.empty() && status.ok())
              types = {out_.Reshape(types[0], {})};
            return types;
          }));
    }
    QCAST_RETURN_IF_ERROR(status);
    if (!loops) {
      return out_.Emit(op.code == IF ? "stablehlo.if" : "stablehlo.case",
                       {out_.Reshape(Real(op.inputs[0]), {})}, types, "",
                       regions);
    }
    if (!std::ranges::equal(inputs, types, AreCompatible, &Value::shape,
                            &Value::shape)) {
      return Unsupported("its shapes change from step to step");
    }
    return out_.Emit("stablehlo.while", inputs, inputs, "", regions);
  }

  absl::StatusOr<Values> OutputTypes(const Operator& op) {
    Values types;
    for (const TensorId id : op.outputs)
      types.push_back(Value::Of(graph_.tensors[id]));
    if (op.extras.As<Kept>() != nullptr) return types;
    const bool has_open_parameters = std::ranges::any_of(
        InputsWithRole(op, Role::kParameter),
        [&](TensorId id) { return !graph_.tensors[id].is_constant(); });
    if (has_open_parameters && TakesOpenParameters(op.code)) {
      if (!ParametersFit(graph_, op))
        return Unsupported("its shape is known only at run time");
      return types;
    }
    if (op.code == RESHAPE && !IsStatic(graph_.tensors[op.inputs[0]])) {
      const auto sizes =
          ConstantInts(graph_, op.input(1)).value_or(op.attributes.new_shape);
      QCAST_REQUIRE(std::ranges::count(sizes, kOpen) <= 1 &&
                        std::ssize(sizes) <= kMaxRank &&
                        std::ranges::all_of(sizes,
                                            [](int64_t size) {
                                              return size >= kOpen &&
                                                     std::in_range<int>(size);
                                            }),
                    "its shape is not valid");
      types[0].shape.assign(sizes.begin(), sizes.end());
      return types;
    }
    QCAST_ASSIGN_OR_RETURN(const std::vector<Shape> shapes,
                           OpenOutputShapes(graph_, op));
    for (size_t i = 0; i < types.size(); ++i) types[i].shape = shapes[i];
    return types;
  }

  bool MovesCodes(const Operator& op) const {
    const auto& type = graph_.tensors[op.outputs[0]].quantization;
    return type && std::ranges::all_of(
                       InputsWithRole(op, Role::kData), [&](TensorId id) {
                         const auto& own = graph_.tensors[id].quantization;
                         return forms_[id].codes && !own->axis() &&
                                own->StoresSameAs(*type) &&
                                own->storage() == type->storage();
                       });
  }

  absl::StatusOr<Values> Lower(const Operator& op) {
    if (IsControlFlow(op) && op.code != CALL_ONCE) return Control(op);
    const Kept* kept = op.extras.As<Kept>();
    if (kept == nullptr && FindDescription(op.code) == nullptr)
      return Unsupported("");
    QCAST_ASSIGN_OR_RETURN(const Values types, OutputTypes(op));
    if (kept != nullptr) {
      kept_.insert(kept->functions.begin(), kept->functions.end());
      return out_.Emit("func.call", RealInputs(op), types,
                       "callee = " + kept->symbol);
    }
    for (size_t i = 0; i < types.size(); ++i)
      SetOpenShape(graph_.tensors[op.outputs[i]], types[i].shape);
    const Subgraph probed = WithOpenSizesAt(graph_, op, kProbe);
    const DeclaredNode node(probed, probed.operators[0]);
    const auto stored = [&](int i) { return Stored(op.inputs[i]); };
    const auto real = [&](int i) { return Real(op.inputs[i]); };
    const auto data = [&, moves_codes = MovesCodes(op)](int i) {
      if (!moves_codes) return real(i);
      // Equal as a file stores them, they must be equal in the text too.
      Value codes = stored(i);
      if (codes.is_constant()) codes.quantization = types[0].quantization;
      return out_.Quantize(codes, *types[0].quantization);
    };
    const Site site = {out_, op, node, types, stored, real, data};
    for (const auto lower :
         {LowerLayer, LowerMovement, LowerReduction, LowerElementwise}) {
      Lowered results = lower(site);
      if (results.status() != Unsupported("")) return results;
    }
    return Unsupported("");
  }

  absl::Status Step(const Operator& op) {
    QCAST_RETURN_IF_ERROR(CheckAreSet(op.inputs));
    if (op.code != UNIDIRECTIONAL_SEQUENCE_LSTM &&
        std::ranges::any_of(op.inputs, [&](TensorId id) {
          return id != kNoTensor && graph_.tensors[id].is_variable;
        })) {
      return Unsupported("it has a state");
    }
    QCAST_ASSIGN_OR_RETURN(const Values results, Lower(op));
    const OpDescription* description = FindDescription(op.code);
    const auto& type = op.outputs.empty()
                           ? std::nullopt
                           : graph_.tensors[op.outputs[0]].quantization;
    const bool only_moves =
        description == nullptr
            ? op.precision == Precision::kInteger
            : description->scale_rule == ScaleRule::kSelects &&
                  !description->has_weights() &&
                  std::ranges::all_of(
                      InputsWithRole(op, Role::kData), [&](TensorId id) {
                        return graph_.tensors[id].quantization == type;
                      });
    for (size_t i = 0; i < results.size(); ++i)
      Set(op.outputs[i], results[i], only_moves);
    return absl::OkStatus();
  }

  const Model& model_;
  Subgraph graph_;  // With the shapes that its tensors turn out to have.
  Emitter& out_;
  Functions& kept_;
  std::vector<Forms> forms_;
};

// `declared` has the types of the ports as the source had them, or is empty.
absl::Status WriteFunction(const Model& model, const EntryPoint& entry,
                           const std::string& symbol,
                           std::span<const ElementType> declared,
                           Functions& kept, std::vector<Buffer>& pieces) {
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  Emitter out;
  size_t port = 0;
  const auto outer_type = [&](const Value& value) {
    const ElementType type =
        port < declared.size() ? declared[port] : value.type;
    ++port;
    return value.type == ElementType::FLOAT32 &&
                   (IsHalf(type) || type == ElementType::FLOAT64)
               ? value.With(type)
               : value;
  };
  Values arguments;
  std::vector<std::string> inputs;
  for (const TensorId id : graph.inputs) {
    const Value inner = Value::Of(graph.tensors[id]);
    const Value outer = out.Argument(outer_type(inner));
    inputs.push_back(outer.name + ": " + TypeText(outer) +
                     mlir::Location(entry.inputs[inputs.size()]));
    arguments.push_back(
        outer.type == inner.type ? outer : out.Convert(outer, inner.type));
  }
  Walk walk(model, entry.subgraph, out, kept);
  QCAST_RETURN_IF_ERROR(walk.Run(arguments));
  Values results = walk.Results(/*as_stored=*/true);
  std::vector<std::string> outputs;
  for (Value& result : results) {
    if (const ElementType type = outer_type(result).type; type != result.type) {
      result = out.Convert(result, type);
    }
    outputs.push_back(absl::StrCat(TypeText(result), " {jax.result_info = ",
                                   mlir::Quoted(entry.outputs[outputs.size()]),
                                   "}"));
  }
  out.Emit("func.return", results, {});
  pieces.push_back(Buffer::Own(absl::StrCat(
      "  func.func public ", symbol, "(", absl::StrJoin(inputs, ", "), ") -> (",
      absl::StrJoin(outputs, ", "), ") {\n")));
  pieces.push_back(Buffer::Own(out.TakeText()));
  pieces.push_back(Buffer::Own(std::string("  }\n")));
  return absl::OkStatus();
}

}  // namespace

std::optional<std::vector<int>> Site::ints(int index) const {
  if (!node.has_input(index) || !node.input(index).is_constant)
    return std::nullopt;
  const std::vector<int64_t> numbers = node.input(index).Ints();
  return std::vector<int>(numbers.begin(), numbers.end());
}

std::optional<Axes> Site::axes(int index, int rank) const {
  if (FindDescription(op.code)->role(index) != Role::kParameter)
    return std::nullopt;
  const std::optional<std::vector<int>> listed = ints(index);
  if (!listed) return std::nullopt;
  std::set<int> sorted;
  for (const int axis : *listed) sorted.insert(axis < 0 ? axis + rank : axis);
  return Axes(sorted.begin(), sorted.end());
}

}  // namespace stablehlo

absl::StatusOr<std::vector<Buffer>> ToStablehlo(const Model& model) {
  const std::vector<EntryPoint> entries = EntryPoints(model);
  const auto* source = model.extras.As<StablehloSource>();
  const bool has_open_sizes =
      std::ranges::any_of(entries, [&](const EntryPoint& entry) {
        const Subgraph& graph = model.subgraphs[entry.subgraph];
        return std::ranges::any_of(graph.inputs, [&](TensorId id) {
          return !IsStatic(graph.tensors[id]);
        });
      });
  std::vector<std::string> attributes = mlir::MetadataAttributes(model);
  if (has_open_sizes)
    attributes.emplace_back("jax.uses_shape_polymorphism = true");
  std::vector<Buffer> pieces = {Buffer::Own(
      "module @model" + mlir::Braced(" attributes ", attributes) + " {\n")};
  stablehlo::Functions kept;
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string& key = entries[i].key;
    const std::string symbol =
        i == 0 ? "@main" : "@" + mlir::Quoted(key == "main" ? "main_" : key);
    QCAST_RETURN_IF_ERROR(stablehlo::WriteFunction(
        model, entries[i], symbol,
        source != nullptr ? source->port_types[i]
                          : std::span<const ElementType>(),
        kept, pieces));
  }
  std::string end;
  for (const auto& [symbol, text] : kept) end += text;
  pieces.push_back(Buffer::Own(end + "}\n"));
  return pieces;
}

}  // namespace qcast
