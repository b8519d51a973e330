#include "formats/stablehlo/kept.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "base/list_some.h"
#include "formats/mlir/importer.h"
#include "formats/mlir/scanner.h"
#include "formats/mlir/text.h"

namespace qcast {
namespace mlir {
namespace {

// Copies text, and makes it independent of the rest of its module.
class Copier {
 public:
  Copier(const Module& module, int64_t& budget, Kept& kept)
      : module_(module), budget_(budget), kept_(kept) {}

  absl::StatusOr<std::string> Copy(std::string_view source,
                                   const std::map<ValueId, std::string>& values,
                                   int depth = 0) {
    using enum Mention::Kind;
    budget_ -= std::ssize(source);
    QCAST_REQUIRE(depth < kMaxNesting && budget_ >= 0,
                  "it is too large to keep");
    std::string text;
    const char* next = source.data();
    for (const Mention& mention : module_.MentionsIn(source)) {
      text.append(next, mention.text.data() - next);
      next = mention.text.data() + mention.text.size();
      QCAST_REQUIRE(mention.kind != kResource,
                    "qcast cannot keep it with a dense_resource inside");
      absl::StatusOr<std::string> part = std::string(mention.text);
      if (mention.kind == kLocation) {
        part = "";
      } else if (mention.kind == kAlias) {
        part = Copy(module_.aliases.at(mention.text), {}, depth + 1);
      } else if (mention.kind == kSymbol) {
        part = CopyFunction(mention.text, depth + 1);
      } else if (values.contains(mention.value)) {
        part = values.at(mention.value);
      }
      QCAST_RETURN_IF_ERROR(part.status());
      text += *part;
    }
    return text.append(next, source.data() + source.size());
  }

 private:
  absl::StatusOr<std::string> CopyFunction(std::string_view mention,
                                           int depth) {
    const Operation* function =
        module_.FindFunction(Unquote(mention.substr(1)));
    const std::string symbol(mention);
    if (function != nullptr && kept_.functions.emplace(symbol, "").second) {
      QCAST_ASSIGN_OR_RETURN(std::string text, Copy(function->text, {}, depth));
      kept_.functions[symbol] = "  " + text + "\n";
    }
    return symbol;
  }

  const Module& module_;
  int64_t& budget_;
  Kept& kept_;
};

std::string TextOf(const Tensor& tensor) {
  return TensorText(tensor.open_shape(), ElementName(tensor.type));
}

// Between a float of the module and the graph's float32.
std::string Converted(const std::string& value, const Tensor& from,
                      const Tensor& to, std::string& body) {
  if (from.type == to.type) return value;
  absl::StrAppend(&body, "    ", value, "_as = stablehlo.convert ", value,
                  " : (", TextOf(from), ") -> ", TextOf(to), "\n");
  return value + "_as";
}

}  // namespace

absl::StatusOr<Values> Keep(Site& site) {
  const Module& module = site.importer.module();
  GraphBuilder& builder = site.builder;
  Operator op = {.custom_code = std::string(site.op.name)};
  std::vector<std::string> arguments;
  std::map<ValueId, std::string> names;
  std::string body;
  const auto is_plain = [&](ValueId id) {
    return module.values[id].type.tensor &&
           !module.values[id].type.tensor->quantization;
  };
  const std::vector<ValueId> free = module.FreeValues(site.op);
  QCAST_REQUIRE(std::ranges::all_of(free, is_plain) &&
                    std::ranges::all_of(site.op.results, is_plain),
                "qcast does not read it with quantized types");
  Kept kept = {
      absl::StrCat("@kept_", site.op.text.data() - module.text.data())};
  Copier copier(module, site.importer.budget(), kept);
  for (const ValueId id : free) {
    // XLA lets a comparator or a reducer capture nothing but constants.
    if (const std::string_view constant = module.values[id].constant;
        !site.op.regions.empty() && !constant.empty() &&
        module.values[id].type.tensor->rank() == 0) {
      QCAST_ASSIGN_OR_RETURN(const std::string text, copier.Copy(constant, {}));
      names[id] = absl::StrCat("%kept_constant_", id);
      absl::StrAppend(&body, "    ", names[id], " = ", text, "\n");
      continue;
    }
    QCAST_REQUIRE(site.frame.values.contains(id),
                  "an operand is of another function");
    QCAST_ASSIGN_OR_RETURN(const Tensor type, site.importer.TypeOf(id));
    const std::string name = absl::StrCat("%kept_operand_", arguments.size());
    op.inputs.push_back(builder.Dense(site.frame.values[id]));
    arguments.push_back(name + ": " + TextOf(type));
    names[id] = Converted(name, type, *module.values[id].type.tensor, body);
  }
  kept.has_effects =
      site.op.results.empty() || site["has_side_effect"].Int() == 1;
  QCAST_ASSIGN_OR_RETURN(const std::string text,
                         copier.Copy(site.op.text, names));
  std::vector<std::string> results;
  std::vector<std::string> types;
  for (size_t i = 0; i < site.op.results.size(); ++i) {
    results.push_back(absl::StrCat("%kept_result_", i));
    types.push_back(TextOf(site.result(i)));
  }
  absl::StrAppend(&body, "    ", absl::StrJoin(results, ", "),
                  results.empty() ? "" : " = ", text, "\n");
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] =
        Converted(results[i], *module.values[site.op.results[i]].type.tensor,
                  site.result(i), body);
  }
  const std::string listed = absl::StrJoin(types, ", ");
  kept.functions[kept.symbol] =
      absl::StrCat("  func.func private ", kept.symbol, "(",
                   absl::StrJoin(arguments, ", "), ") -> (", listed, ") {\n",
                   body, "    return ", absl::StrJoin(results, ", "),
                   results.empty() ? "" : " : ", listed, "\n  }\n");
  op.extras = Extras::Of(std::move(kept));
  builder.NoteOtherOpenSize();
  Values values;
  for (const TensorId id : builder.Emit(std::move(op), site.results())) {
    values.push_back(builder.Whole(id));
  }
  if (!values.empty()) builder.NameResult(values[0].id);
  return values;
}

}  // namespace mlir

absl::Status CheckNoneKept(const Model& model) {
  std::vector<std::string> kept;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) {
      if (op.extras.As<Kept>() != nullptr) kept.push_back(Describe(graph, op));
    }
  }
  QCAST_REQUIRE(kept.empty(), "LiteRT has no operators for ", ListSome(kept),
                ". StableHLO output keeps them: name a .mlir file with -o.");
  return absl::OkStatus();
}

}  // namespace qcast
