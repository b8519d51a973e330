#include <algorithm>
#include <optional>

#include "ir/match.h"
#include "ir/op_description.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

using enum OpCode;

// These differ from their twins only in name.
constexpr std::pair<OpCode, OpCode> kTwins[] = {
    {STABLEHLO_ABS, ABS},           {STABLEHLO_ADD, ADD},
    {STABLEHLO_CONVERT, CAST},      {STABLEHLO_COSINE, COS},
    {STABLEHLO_DIVIDE, DIV},        {STABLEHLO_EXPONENTIAL, EXP},
    {STABLEHLO_FLOOR, FLOOR},       {STABLEHLO_LOG, LOG},
    {STABLEHLO_LOGISTIC, LOGISTIC}, {STABLEHLO_MAXIMUM, MAXIMUM},
    {STABLEHLO_MINIMUM, MINIMUM},   {STABLEHLO_MULTIPLY, MUL},
    {STABLEHLO_NEGATE, NEG},        {STABLEHLO_POWER, POW},
    {STABLEHLO_RSQRT, RSQRT},       {STABLEHLO_SELECT, SELECT_V2},
    {STABLEHLO_SUBTRACT, SUB},      {STABLEHLO_TANH, TANH}};

// In the order of StablehloComparisonDirection.
constexpr OpCode kComparisons[] = {EQUAL,   NOT_EQUAL,  GREATER_EQUAL,
                                   GREATER, LESS_EQUAL, LESS};

// PADV2 can neither crop nor pad between elements.
std::optional<Operator> LowerPad(Subgraph& graph, const Operator& op) {
  const Attributes::Ints& low = op.attributes.edge_padding_low;
  const Attributes::Ints& high = op.attributes.edge_padding_high;
  if (op.inputs.size() != 2 || low.size() != high.size() || low.size() > 4 ||
      std::ranges::any_of(op.attributes.interior_padding,
                          [](int64_t size) { return size != 0; })) {
    return std::nullopt;
  }
  std::vector<int> pads;
  for (size_t i = 0; i < low.size(); ++i) {
    if (low[i] < 0 || high[i] < 0) return std::nullopt;
    pads.insert(pads.end(),
                {static_cast<int>(low[i]), static_cast<int>(high[i])});
  }
  const TensorId amounts = AddInt32Constant(
      graph, graph.tensors[op.outputs[0]].name + "/paddings", pads);
  graph.tensors[amounts].shape = {static_cast<int>(low.size()), 2};
  return Operator{PADV2, {op.inputs[0], amounts, op.inputs[1]}};
}

// The builtin that does the same, as yet without outputs.
std::optional<Operator> AsBuiltin(Subgraph& graph, const Operator& op) {
  for (const auto& [stable, builtin] : kTwins) {
    if (op.code == stable) return Operator{builtin, op.inputs};
  }
  const Attributes& attributes = op.attributes;
  const TensorId x = op.inputs[0];
  const Tensor output = graph.tensors[op.outputs[0]];
  const auto constant = [&](const char* suffix, const auto& values) {
    return AddInt32Constant(graph, output.name + suffix,
                            {values.begin(), values.end()});
  };
  switch (op.code) {
    case STABLEHLO_COMPARE: {
      const size_t direction = attributes.comparison_direction;
      if (direction >= std::size(kComparisons)) return std::nullopt;
      return Operator{kComparisons[direction], op.inputs};
    }
    case STABLEHLO_CONCATENATE:
      return Operator{
          CONCATENATION, op.inputs, {}, {.axis = attributes.dimension}};
    case STABLEHLO_RESHAPE:
      if (!IsStatic(output)) return std::nullopt;
      return Operator{RESHAPE, {x, constant("/shape", output.shape)}};
    case STABLEHLO_TRANSPOSE:
      return Operator{TRANSPOSE,
                      {x, constant("/permutation", attributes.permutation)}};
    case STABLEHLO_SLICE:
      return Operator{STRIDED_SLICE,
                      {x, constant("/start_indices", attributes.start_indices),
                       constant("/limit_indices", attributes.limit_indices),
                       constant("/strides", attributes.strides)}};
    case STABLEHLO_PAD:
      return LowerPad(graph, op);
    default:
      return std::nullopt;
  }
}

}  // namespace

void LowerStablehlo(Subgraph& graph) {
  if (graph.is_region) return;
  for (Operator& op : graph.operators) {
    if (op.outputs.size() != 1 || op.input(0) == kNoTensor ||
        !op.name().starts_with("STABLEHLO_")) {
      continue;
    }
    // Builtins have fewer integer types, and qcast gains nothing there.
    if (op.inputs.back() == kNoTensor ||
        !graph.tensors[op.inputs.back()].is_float()) {
      continue;
    }
    std::optional<Operator> builtin = AsBuiltin(graph, op);
    if (!builtin) continue;
    builtin->outputs = op.outputs;
    if (CheckOperands(*FindDescription(builtin->code), *builtin).ok()) {
      ReplaceOperator(graph, op, *std::move(builtin));
    }
  }
}

}  // namespace qcast
