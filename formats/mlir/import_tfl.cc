// The `tfl` dialect, whose operators are the graph's, and the ways in which
// TensorFlow's dialects mark quantization.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "formats/mlir/importer.h"
#include "formats/mlir/tfl_dialect.h"
#include "formats/tflite/fields.h"
#include "formats/tflite/implied.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/fake_quant.h"
#include "ir/op_description.h"
#include "ir/rearrange.h"
#include "quant/type_text.h"

namespace qcast::mlir {
namespace {

using enum OpCode;

absl::Status ReadOwnType(const Site& site, Tensor& tensor) {
  if (site.op.attributes.has(kTypeAttribute)) {
    QCAST_ASSIGN_OR_RETURN(const UniformType type,
                           ParseUniformType(site[kTypeAttribute].String()));
    QCAST_REQUIRE(ElementTypeOf(type.storage()) == tensor.type &&
                      (!type.axis() || (*type.axis() < tensor.rank() &&
                                        tensor.shape[*type.axis()] ==
                                            std::ssize(type.scales()))),
                  "its ", kTypeAttribute, " does not fit it");
    tensor.quantization = type;
  }
  const std::optional<int64_t> block = site[kBlockAttribute].Int();
  if (!block) return absl::OkStatus();
  QCAST_REQUIRE(tensor.quantization && std::in_range<int>(*block),
                "its blocks do not fit it");
  QCAST_ASSIGN_OR_RETURN(const Buffer scales,
                         ReadHex(site[kScalesAttribute].text));
  QCAST_ASSIGN_OR_RETURN(
      tensor.quantization,
      UniformType::PerBlock(tensor.quantization->storage(),
                            static_cast<int>(*block), scales));
  QCAST_REQUIRE(FitsBlocks(*tensor.quantization, tensor.shape),
                "its blocks do not fit it");
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ReadConstant(const Site& site) {
  Tensor tensor = site.result();
  if (site.op.attributes.has("tfl.is_variable")) {
    tensor.is_variable = true;
    return tensor;
  }
  if (site.op.attributes.has(kBytesAttribute) && BitWidth(tensor.type) == 0) {
    QCAST_ASSIGN_OR_RETURN(tensor.data, ReadHex(site[kBytesAttribute].text));
    return tensor;
  }
  QCAST_ASSIGN_OR_RETURN(Tensor values, site.importer.Constant(site["value"]));
  const Shape& shape = site["value"].type.tensor->shape;
  QCAST_REQUIRE(
      (!tensor.has_rank || AreCompatible(tensor.open_shape(), shape)) &&
          std::max(ByteWidth(values.type), 1) ==
              std::max(ByteWidth(tensor.type), 1),
      "its values do not fit its type");
  SetOpenShape(tensor, shape);
  if (values.shape != shape) {
    site.importer.budget() -= tensor.num_bytes();
    QCAST_REQUIRE(site.importer.budget() >= 0,
                  "the module's constants are too large");
    values = BroadcastTo(values, shape);
  }
  tensor.data = values.type == tensor.type
                    ? values.data
                    : Packed(Unpacked(values), tensor.type);
  QCAST_RETURN_IF_ERROR(ReadOwnType(site, tensor));
  return tensor;
}

// A range that calibration or training has found.
absl::StatusOr<Values> ImportStats(Site& site) {
  QCAST_ASSIGN_OR_RETURN(const Tensor stats,
                         site.importer.Constant(site["layerStats"]));
  QCAST_REQUIRE(
      stats.is_float() && stats.num_elements() <= 2 && stats.num_elements() > 0,
      "it needs a least and a greatest value");
  const TensorId id = site.builder.Dense(site.operands[0]);
  const Range range = {stats.values<float>().front(),
                       stats.values<float>().back()};
  QCAST_RETURN_IF_ERROR(CalibratedType::Create(range).status());
  site.builder.graph().tensors[id].stored_range = range;
  return Values{site.builder.Whole(id)};
}

// TensorFlow's FakeQuantWithMinMaxArgs, Vars and VarsPerChannel.
absl::StatusOr<Values> ImportFakeQuant(Site& site) {
  GraphBuilder& builder = site.builder;
  std::vector<std::vector<float>> ends = {
      {static_cast<float>(site["min"].Number().value_or(-6))},
      {static_cast<float>(site["max"].Number().value_or(6))}};
  for (size_t i = 1; i < std::min<size_t>(site.operands.size(), 3); ++i) {
    const TensorId id =
        builder.Dense(site.operands[i], PlainLayout(site.operands[i].rank()),
                      &site.importer.budget());
    const Tensor& end = builder.tensor(id);
    QCAST_REQUIRE(end.is_constant() && end.is_float() && end.num_elements() > 0,
                  "its range is no constant. Freeze the model's variables.");
    ends[i - 1].assign(end.values<float>().begin(), end.values<float>().end());
  }
  const TensorId x = builder.Dense(site.operands[0]);
  Operator op = {FAKE_QUANT, {x}};
  op.attributes.num_bits = static_cast<int>(
      std::clamp<int64_t>(site["num_bits"].Int().value_or(8), 0, 64));
  op.attributes.narrow_range = site["narrow_range"].Int().value_or(0) != 0;
  const Shape shape = builder.shape(x);
  const size_t channels = ends[0].size();
  QCAST_REQUIRE(ends[1].size() == channels &&
                    (channels == 1 || (!shape.empty() &&
                                       std::cmp_equal(shape.back(), channels))),
                "its ranges do not fit its last axis");
  std::vector<double> scales;
  std::vector<int64_t> zero_points;
  std::optional<UniformType> type;
  for (size_t c = 0; c < channels; ++c) {
    op.attributes.min = ends[0][c];
    op.attributes.max = ends[1][c];
    QCAST_ASSIGN_OR_RETURN(type, FakeQuantType(op));
    scales.push_back(type->scale());
    zero_points.push_back(type->zero_point());
  }
  if (channels == 1)
    return Values{builder.Whole(builder.Emit(op, site.results())[0])};
  QCAST_ASSIGN_OR_RETURN(
      type,
      UniformType::PerAxis(type->storage(), static_cast<int>(shape.size()) - 1,
                           scales, zero_points));
  const TensorId codes = builder.Emit(
      {QUANTIZE, {x}}, {QuantizedLike(builder.tensor(x), "", *type)})[0];
  return Values{builder.Whole(builder.Real(codes))};
}

absl::StatusOr<OpCode> FindCode(const Site& site) {
  const std::string_view name = site.op.name;
  if (const auto code = site[kBuiltinAttribute].Int();
      code && name == "tfl.custom") {
    QCAST_REQUIRE(*code >= 0 && std::in_range<int>(*code),
                  "its code is negative");
    return static_cast<OpCode>(*code);
  }
  if (name.ends_with(".qcast")) return QUANTIZE;
  if (name.ends_with(".dcast")) return DEQUANTIZE;
  if (name == "tf.If") return IF;
  if (name == "stablehlo.composite") return STABLEHLO_COMPOSITE;
  const std::optional<OpCode> code =
      name.starts_with("tfl.")
          ? FindBuiltin(absl::AsciiStrToUpper(std::string(name.substr(4))))
          : std::nullopt;
  QCAST_REQUIRE(code, "LiteRT has no such operator. Convert the model first.");
  return *code;
}

absl::StatusOr<Table::Value> ReadCallees(Site& site, const FieldInfo& field) {
  const std::map<std::string, const char*> spellings = {
      {"decomposition_subgraph_index", "decomposition"},
      {"else_subgraph_index", "else_branch"},
      {"init_subgraph_index", "session_init_function"},
      {"then_subgraph_index", "then_branch"}};
  const auto spelling = spellings.find(field.name);
  const Attribute& symbols =
      site[spelling != spellings.end() ? spelling->second : field.name.c_str()];
  if (field.bits > 0) return site.importer.SubgraphOf(symbols.String());
  Table::Ints indices;
  for (const Attribute& symbol : symbols.items) {
    QCAST_ASSIGN_OR_RETURN(indices.emplace_back(),
                           site.importer.SubgraphOf(symbol.String()));
  }
  return indices;
}

absl::StatusOr<Table> ReadOptions(Site& site, OpCode code) {
  Table options(code == RESHAPE ? "" : OptionsType(code));
  for (const FieldInfo& field : FieldsOf(options.type())) {
    absl::StatusOr<Table::Value> value = field.fallback;
    if (NamesSubgraphs(field)) {
      value = ReadCallees(site, field);
    } else if (field.name == "composite_attributes") {
      value = ReadCompositeAttributes(site[field.name]);
    } else if (site.op.attributes.has(field.name)) {
      value = ReadOption(field, site[field.name]);
    }
    QCAST_RETURN_IF_ERROR(value.status());
    if (*value != Table::Value(Buffer())) options.Set(field.name, *value);
  }
  return options;
}

absl::StatusOr<Values> ImportOperator(Site& site) {
  GraphBuilder& builder = site.builder;
  Operator op;
  QCAST_ASSIGN_OR_RETURN(op.code, FindCode(site));
  const OpDescription* description = FindDescription(op.code);
  for (const Value& operand : site.operands) {
    TensorId id = builder.Dense(operand);
    // Older converters write a state as a constant of zeros.
    if (id != kNoTensor && builder.tensor(id).is_constant() &&
        description != nullptr &&
        description->role(static_cast<int>(op.inputs.size())) == Role::kState) {
      Tensor state = builder.tensor(id);
      state.data = {};
      state.is_variable = true;
      id = builder.Add(std::move(state));
    }
    op.inputs.push_back(id);
  }
  if (op.code == CUSTOM) {
    op.custom_code = site["custom_code"].String();
    QCAST_ASSIGN_OR_RETURN(op.custom_options,
                           ReadHex(site["custom_option"].text));
  }
  op.version = static_cast<int>(std::clamp<int64_t>(
      site[kVersionAttribute].Int().value_or(1), 1, 1 << 20));
  for (const char* name : kIntermediates) {
    if (const auto& type = site[name].type.tensor) {
      op.intermediates.push_back(builder.Add(*type));
    }
  }
  QCAST_ASSIGN_OR_RETURN(Table options, ReadOptions(site, op.code));
  const std::vector<TensorId> outputs = builder.Emit(op, site.results());
  Subgraph& graph = builder.graph();
  Operator& added = graph.operators.back();
  SetOptions(graph, std::move(options), added);
  if (const auto* stored = added.extras.As<Table>())
    ReadAttributes(*stored, added);
  if (added.code == CUSTOM) RecognizeCustom(added);
  if (description != nullptr) {
    QCAST_RETURN_IF_ERROR(CheckOperands(*description, added));
  }
  Values results;
  for (const TensorId id : outputs) {
    const std::string name = site.importer.module().NameAt(
        site.op.location, static_cast<int>(results.size()));
    if (!name.empty()) graph.tensors[id].name = name;
    results.push_back(builder.Whole(id));
  }
  if (outputs.size() == 1) {
    QCAST_RETURN_IF_ERROR(ReadOwnType(site, graph.tensors[outputs[0]]));
  }
  return results;
}

}  // namespace

absl::StatusOr<Values> ImportTfl(Site& site) {
  const std::string_view name = site.op.name;
  if (name == "tfl.while") return ImportWhile(site);
  if (name == "tfl.if") return ImportBranches(site);
  if (name.ends_with("const") || name.ends_with(".constant") ||
      name == "tf.Const") {
    QCAST_REQUIRE(site.op.results.size() == 1, "it needs one result");
    QCAST_ASSIGN_OR_RETURN(Tensor constant, ReadConstant(site));
    constant.name = site.importer.module().NameAt(site.op.location);
    return Values{site.builder.Whole(site.builder.Add(std::move(constant)))};
  }
  const bool is_fake = name.starts_with("tf.FakeQuantWithMinMax");
  if (!is_fake && !name.ends_with(".stats") && name != "tf.Identity") {
    return ImportOperator(site);
  }
  QCAST_REQUIRE(site.op.results.size() == 1 && !site.operands.empty() &&
                    site.operands[0].id != kNoTensor,
                "it needs an operand and a result");
  if (name == "tf.Identity") return Values{site.operands[0]};
  QCAST_ASSIGN_OR_RETURN(Values results,
                         is_fake ? ImportFakeQuant(site) : ImportStats(site));
  site.builder.NameResult(results[0].id);
  return results;
}

}  // namespace qcast::mlir
