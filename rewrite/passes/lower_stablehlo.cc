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

class Lowering {
 public:
  Lowering(Subgraph& graph, const Operator& op)
      : graph_(graph), op_(op), output_(graph.tensors[op.outputs[0]]) {}

  std::optional<Operator> Lower() {
    for (const auto& [stable, builtin] : kTwins) {
      if (op_.code == stable) {
        return Make(builtin, op_.inputs);
      }
    }
    switch (op_.code) {
      case STABLEHLO_COMPARE: {
        const size_t direction = op_.attributes.comparison_direction;
        if (direction >= std::size(kComparisons)) return std::nullopt;
        return Make(kComparisons[direction], op_.inputs);
      }
      case STABLEHLO_CONCATENATE:
        return Make(CONCATENATION, op_.inputs,
                    {.axis = op_.attributes.dimension});
      case STABLEHLO_RESHAPE:
        if (!IsStatic(output_)) return std::nullopt;
        return Make(RESHAPE,
                    {op_.inputs[0], Constant("/shape", output_.shape)});
      case STABLEHLO_TRANSPOSE:
        return Make(TRANSPOSE,
                    {op_.inputs[0],
                     Constant("/permutation", op_.attributes.permutation)});
      case STABLEHLO_SLICE:
        return Make(STRIDED_SLICE,
                    {op_.inputs[0],
                     Constant("/start_indices", op_.attributes.start_indices),
                     Constant("/limit_indices", op_.attributes.limit_indices),
                     Constant("/strides", op_.attributes.strides)});
      case STABLEHLO_PAD:
        return LowerPad();
      default:
        return std::nullopt;
    }
  }

 private:
  Operator Make(OpCode code, std::vector<TensorId> inputs,
                Attributes attributes = {}) const {
    return {.code = code,
            .inputs = std::move(inputs),
            .outputs = op_.outputs,
            .attributes = std::move(attributes)};
  }

  template <typename Int>
  TensorId Constant(const std::string& suffix, const std::vector<Int>& values) {
    return AddInt32Constant(graph_, output_.name + suffix,
                            {values.begin(), values.end()});
  }

  // PADV2 can neither crop nor pad between elements.
  std::optional<Operator> LowerPad() {
    const auto low = op_.attributes.edge_padding_low;
    const auto high = op_.attributes.edge_padding_high;
    const auto interior = op_.attributes.interior_padding;
    if (op_.inputs.size() != 2 || low.size() != high.size() || low.size() > 4 ||
        std::ranges::any_of(interior, [](int64_t size) { return size != 0; })) {
      return std::nullopt;
    }
    std::vector<int> pads;
    for (size_t i = 0; i < low.size(); ++i) {
      if (low[i] < 0 || high[i] < 0) return std::nullopt;
      pads.insert(pads.end(),
                  {static_cast<int>(low[i]), static_cast<int>(high[i])});
    }
    const TensorId amounts = Constant("/paddings", pads);
    graph_.tensors[amounts].shape = {static_cast<int>(low.size()), 2};
    return Make(PADV2, {op_.inputs[0], amounts, op_.inputs[1]});
  }

  Subgraph& graph_;
  const Operator& op_;
  Tensor output_;
};

}  // namespace

void LowerStablehlo(Subgraph& graph) {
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
    std::optional<Operator> builtin = Lowering(graph, op).Lower();
    if (builtin &&
        CheckOperands(*FindDescription(builtin->code), *builtin).ok()) {
      ReplaceOperator(graph, op, *std::move(builtin));
    }
  }
}

}  // namespace qcast
