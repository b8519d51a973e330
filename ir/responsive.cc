#include "ir/responsive.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "ir/match.h"
#include "ir/op_description.h"

namespace qcast {

TensorId SwishOf(const Subgraph& graph, const Uses& uses, const Operator& op) {
  if (op.code != OpCode::LOGISTIC) return kNoTensor;
  const int reader = uses.sole_consumer(op.outputs[0]);
  if (reader == Uses::kNone) return kNoTensor;
  const Operator& product = graph.operators[reader];
  return product.code == OpCode::MUL &&
                 std::ranges::count(product.inputs, op.inputs[0]) == 1
             ? product.outputs[0]
             : kNoTensor;
}

namespace {

using enum OpCode;

// So many operators are looked through.
constexpr int kFarthest = 6;

std::optional<float> ScalarOperand(const Subgraph& graph, const Operator& op) {
  const auto match = MatchConstantOperand(graph, op);
  if (!match || graph.tensors[match->constant].num_elements() != 1)
    return std::nullopt;
  return graph.tensors[match->constant].values<float>()[0];
}

// The operand of a rising function of one tensor that gives the result `y`.
std::optional<float> Inverse(const Subgraph& graph, const Operator& op,
                             float y) {
  const std::optional<float> scalar = ScalarOperand(graph, op);
  switch (op.code) {
    case EXP:
      return y > 0 ? std::log(y) : -Range::kInfinity;
    case LOG:
      return std::isinf(y) ? y : std::exp(y);
    case LEAKY_RELU:
      if (op.attributes.alpha <= 0) return std::nullopt;
      return y < 0 ? y / op.attributes.alpha : y;
    case ADD:
      return scalar ? std::optional(y - *scalar) : std::nullopt;
    case MUL:
      return scalar > 0 ? std::optional(y / *scalar) : std::nullopt;
    default:
      return std::nullopt;
  }
}

Range Responsive(const Subgraph& graph, const Uses& uses, TensorId id,
                 int reach);

// Of the data of one operator.
Range SeenBy(const Subgraph& graph, const Uses& uses, const Operator& op,
             int reach) {
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr) return Range::All();
  const bool selects = description->scale_rule == ScaleRule::kSelects &&
                       !description->ranks_input;
  if (reach == 0 || !(selects || Inverse(graph, op, 1)) || op.has_activation())
    return description->responsive_range;
  Range after;
  for (const TensorId id : op.outputs)
    after = after.Union(Responsive(graph, uses, id, reach - 1));
  if (!selects)
    return {*Inverse(graph, op, after.min), *Inverse(graph, op, after.max)};
  const std::optional<float> bound = ScalarOperand(graph, op);
  if (bound && op.code == MAXIMUM)
    return after.ClampedTo({*bound, Range::kInfinity});
  if (bound && op.code == MINIMUM)
    return after.ClampedTo({-Range::kInfinity, *bound});
  return after;
}

Range Responsive(const Subgraph& graph, const Uses& uses, TensorId id,
                 int reach) {
  if (uses.is_output(id) || uses.consumers(id).empty()) return Range::All();
  // Below this, swish is within 0.003 of zero.
  constexpr Range kOfSwish = {-8, Range::kInfinity};
  if (uses.consumers(id).size() == 2 &&
      SwishOf(graph, uses, graph.operators[uses.consumers(id)[0]]) != kNoTensor)
    return kOfSwish;
  Range range;
  for (const int consumer : uses.consumers(id)) {
    range = range.Union(SeenBy(graph, uses, graph.operators[consumer], reach));
    if (range == Range::All()) break;
  }
  return range;
}

}  // namespace

Range ResponsiveRange(const Subgraph& graph, const Uses& uses, TensorId id) {
  const Range range = Responsive(graph, uses, id, kFarthest);
  return range.min < range.max ? range : Range::All();
}

}  // namespace qcast
