#include "formats/mlir/importer.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "formats/stablehlo/kept.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "ir/rearrange.h"
#include "ir/walk.h"

namespace qcast::mlir {
namespace {

bool IsTerminator(const Operation& op) {
  return op.name.ends_with(".return") || op.name.ends_with(".yield");
}

bool HasTfl(const Operation& op) {
  return op.name.starts_with("tfl.") || op.name == "tf.If" ||
         std::ranges::any_of(op.regions, [](const Region& region) {
           return std::ranges::any_of(region.operations, HasTfl);
         });
}

// Without the parts, such as jit(relu), that JAX adds for its transformations.
std::string ShortName(const std::string& name) {
  if (!name.starts_with("jit(")) return name;
  std::vector<std::string> parts = absl::StrSplit(name, '/');
  parts.erase(parts.begin());
  for (std::string& part : parts) {
    if (part.starts_with("jit(") && part.ends_with(')')) {
      part = part.substr(4, part.size() - 5);
    }
  }
  return absl::StrJoin(parts, "/");
}

// Importing leaves what it turned out not to need.
void RemoveUnused(Subgraph& graph, bool is_tfl) {
  std::vector<bool> is_needed(graph.tensors.size());
  Mark(graph.outputs, is_needed);
  std::vector<bool> erase(graph.operators.size());
  for (size_t index = erase.size(); index-- > 0;) {
    const Operator& op = graph.operators[index];
    const Kept* kept = op.extras.As<Kept>();
    const bool has_effects =
        kept != nullptr ? kept->has_effects
                        : is_tfl && (FindDescription(op.code) == nullptr ||
                                     !InputsWithRole(op, Role::kState).empty());
    erase[index] = !has_effects && !AnyMarked(op.outputs, is_needed);
    if (!erase[index]) Mark(op.inputs, is_needed);
  }
  EraseOperators(graph, erase);
  DropUnusedTensors(graph);
}

}  // namespace

Tensor Site::result(size_t index) const {
  return importer.TypeOf(op.results[index]).value_or(Tensor());
}

std::vector<Tensor> Site::results() const {
  std::vector<Tensor> types;
  for (size_t i = 0; i < op.results.size(); ++i) types.push_back(result(i));
  return types;
}

Importer::Importer(const Module& module)
    : module_(module),
      is_tfl_(std::ranges::any_of(module.functions, HasTfl)),
      // Calls are inlined, so a few functions could stand for any number of
      // operators. Large real models grow tenfold.
      steps_left_((1 << 18) + 16 * std::ssize(module.values)) {}

absl::StatusOr<Tensor> Importer::Widened(Tensor tensor) {
  const bool is_half = IsHalf(tensor.type);
  if (is_tfl_ || (!is_half && tensor.type != ElementType::FLOAT64)) {
    return tensor;
  }
  has_halves_ = has_halves_ || is_half;
  if (tensor.is_constant()) return ToFloat32(tensor);
  tensor.type = ElementType::FLOAT32;
  return tensor;
}

absl::StatusOr<Tensor> Importer::TypeOf(ValueId id) {
  const Type& type = module_.values[id].type;
  QCAST_REQUIRE(type.tensor && (type.tensor->has_rank || is_tfl_),
                "qcast has no tensors of the type ",
                std::string(type.text.substr(0, 100)));
  return Widened(*type.tensor);
}

absl::StatusOr<Tensor> Importer::Constant(const Attribute& elements) {
  if (!constants_.contains(&elements)) {
    QCAST_ASSIGN_OR_RETURN(Tensor values, ReadElements(module_, elements));
    if (elements.kind == Attribute::Kind::kSparse) {
      budget_ -= values.num_bytes();
      QCAST_REQUIRE(budget_ >= 0, "the module's constants are too large");
    }
    QCAST_ASSIGN_OR_RETURN(values, Widened(std::move(values)));
    constants_[&elements] = std::move(values);
  }
  return constants_[&elements];
}

absl::StatusOr<Values> Importer::Call(const std::string& function,
                                      const Site& site) {
  const Operation* callee = module_.FindFunction(function);
  QCAST_REQUIRE(callee != nullptr && callee->regions.size() == 1,
                "there is no function '", function, "'");
  // A function's locations are the same for all its callers.
  const std::string own = ShortName(module_.NameAt(site.op.location));
  Frame frame = {site.builder, own.empty() || is_tfl_
                                   ? site.frame.prefix
                                   : site.frame.prefix + own + "/"};
  return Run(callee->regions[0], site.operands, frame);
}

absl::StatusOr<Values> Importer::Import(Site& site) {
  const std::string_view name = site.op.name;
  if (name == "func.call") return Call(site["callee"].String(), site);
  const std::string_view dialect = name.substr(0, name.find('.'));
  if (dialect == "tfl" || dialect == "tf" || dialect == "quant" ||
      dialect == "quantfork" ||
      (is_tfl_ &&
       (name == "stablehlo.composite" || name.ends_with(".constant")))) {
    return ImportTfl(site);
  }
  const Values operands = site.operands;
  absl::StatusOr<Values> results = ImportStablehlo(site);
  const absl::Status built = site.builder.TakeStatus();
  if (!built.ok()) results = built;
  if (!absl::IsUnimplemented(results.status())) return results;
  site.operands = operands;
  return Keep(site);
}

absl::Status Importer::Step(const Operation& op, Frame& frame) {
  QCAST_REQUIRE(--steps_left_ >= 0,
                "with its calls inlined, the module is too large");
  GraphBuilder& builder = frame.builder;
  Site site = {*this, frame, builder, op};
  for (const ValueId id : op.operands) {
    QCAST_REQUIRE(frame.values.contains(id),
                  "an operand is of another function");
    site.operands.push_back(frame.values[id]);
    QCAST_REQUIRE(
        site.operands.back().id != kNoTensor || op.name.starts_with("tfl."),
        "an operand is absent");
  }
  if (op.name == "tfl.no_value") {
    for (const ValueId id : op.results) frame.values[id] = {};
    return absl::OkStatus();
  }
  for (const ValueId id : op.results)
    QCAST_RETURN_IF_ERROR(TypeOf(id).status());
  std::string name = ShortName(module_.NameAt(op.location));
  if (name.empty()) name = op.name.substr(op.name.find('.') + 1);
  // What a call adds has the names of the function's own operations.
  if (op.name != "func.call") builder.Begin(frame.prefix + name);
  QCAST_ASSIGN_OR_RETURN(Values results, Import(site));
  QCAST_RETURN_IF_ERROR(builder.TakeStatus());
  QCAST_REQUIRE(results.size() == op.results.size(), "it has ",
                op.results.size(), " results, not ", results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor declared = site.result(i);
    QCAST_REQUIRE(
        is_tfl_ || AreCompatible(results[i].shape, declared.open_shape()),
        "its result has the shape ", ToString(results[i].shape), ", not ",
        ToString(declared.open_shape()));
    frame.values[op.results[i]] = std::move(results[i]);
  }
  return absl::OkStatus();
}

absl::StatusOr<Values> Importer::Run(const Region& region,
                                     const Values& arguments, Frame& frame) {
  const absl::Cleanup leave = [&] { --depth_; };
  QCAST_REQUIRE(++depth_ <= kMaxNesting,
                "its functions call themselves, or nest deeper than ",
                kMaxNesting);
  QCAST_REQUIRE(
      !region.operations.empty() && IsTerminator(region.operations.back()),
      "a function or a region of it does not end with a return");
  QCAST_REQUIRE(arguments.size() == region.arguments.size(), "it has ",
                arguments.size(), " operands for ", region.arguments.size(),
                " arguments");
  for (size_t i = 0; i < arguments.size(); ++i) {
    frame.values[region.arguments[i]] = arguments[i];
  }
  for (const Operation& op : region.operations) {
    if (&op == &region.operations.back()) break;
    const absl::Status status = Step(op, frame);
    // Only the innermost place is given.
    if (!status.ok() && absl::StartsWith(status.message(), "line ")) {
      return status;
    }
    if (!status.ok()) {
      return Invalid(module_.PlaceOf(op.text), ": ", std::string(op.name), ": ",
                     status.message());
    }
  }
  Values results;
  for (const ValueId id : region.results()) {
    QCAST_REQUIRE(frame.values.contains(id) && frame.values[id].id != kNoTensor,
                  "it returns an absent value");
    results.push_back(frame.values[id]);
  }
  return results;
}

absl::StatusOr<int> Importer::AddSubgraph(const std::string& name,
                                          const Build& build) {
  const auto index = static_cast<int>(model_.subgraphs.size());
  model_.subgraphs.emplace_back();
  GraphBuilder builder;
  QCAST_ASSIGN_OR_RETURN(const Values results, build(builder));
  std::set<TensorId> returned;
  std::vector<TensorId> outputs;
  for (const Value& result : results) {
    builder.Begin("result");
    TensorId id = builder.Dense(result);
    // LiteRT resizes each output on its own, and cannot do so to a constant.
    if (!is_tfl_ &&
        (builder.tensor(id).is_constant() || !returned.insert(id).second)) {
      id = builder.Copy(id);
    }
    outputs.push_back(id);
  }
  QCAST_RETURN_IF_ERROR(builder.TakeStatus());
  Subgraph& graph = model_.subgraphs[index] = std::move(builder.graph());
  graph.name = name;
  graph.outputs = outputs;
  RemoveUnused(graph, is_tfl_);
  return index;
}

absl::StatusOr<int> Importer::SubgraphOf(const std::string& function) {
  if (subgraphs_.contains(function)) return subgraphs_[function];
  const Operation* callee = module_.FindFunction(function);
  QCAST_REQUIRE(callee != nullptr && callee->regions.size() == 1,
                "there is no function '", function, "'");
  const Region& body = callee->regions[0];
  QCAST_ASSIGN_OR_RETURN(
      const int index,
      AddSubgraph(function,
                  [&](GraphBuilder& builder) -> absl::StatusOr<Values> {
                    Values arguments;
                    for (const ValueId id : body.arguments) {
                      QCAST_ASSIGN_OR_RETURN(Tensor input, TypeOf(id));
                      input.name = module_.NameAt(module_.values[id].location);
                      builder.Begin("argument");
                      arguments.push_back(builder.Whole(builder.Input(input)));
                    }
                    Frame frame = {builder};
                    return Run(body, arguments, frame);
                  }));
  return subgraphs_[function] = index;
}

}  // namespace qcast::mlir
