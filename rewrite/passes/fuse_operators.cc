// The passes that make an operator an option of its neighbour.

#include <numeric>
#include <optional>

#include "ir/geometry.h"
#include "ir/match.h"
#include "ir/walk.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

bool SwapsLastAxes(const Subgraph& graph, const Operator& op) {
  const auto order = ConstantInts(graph, op.inputs[1]);
  if (!order || order->size() < 2) return false;
  std::vector<int64_t> swapped(order->size());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped.back(), swapped[swapped.size() - 2]);
  return *order == swapped;
}

// The range that the operator clamps its input to, if that is all it does.
std::optional<Range> AsClamp(const Subgraph& graph, const Operator& op) {
  if (!IsPlainFloat(graph, op)) return std::nullopt;
  const OpDescription& description = *FindDescription(op.code);
  if (description.only_clamps) return description.responsive_range;
  const auto match = MatchConstantOperand(graph, op);
  if ((op.code != OpCode::MAXIMUM && op.code != OpCode::MINIMUM) || !match) {
    return std::nullopt;
  }
  const Tensor& bound = graph.tensors[match->constant];
  if (bound.num_elements() != 1 ||
      bound.rank() > graph.tensors[match->computed].rank()) {
    return std::nullopt;
  }
  Range clamp = Range::All();
  (op.code == OpCode::MAXIMUM ? clamp.min : clamp.max) =
      bound.values<float>()[0];
  return clamp.empty() ? std::nullopt : std::optional(clamp);
}

// The fused activation that clamps to `clamp`, if one does.
std::optional<Activation> ActivationFor(const Range& clamp) {
  using enum Activation;
  for (const Activation activation : {RELU, RELU6, RELU_N1_TO_1}) {
    if (*FusedClamp({.activation = activation}) == clamp) return activation;
  }
  return std::nullopt;
}

// Whether SAME padding in the convolution would do what `pad` does.
bool PadsAsSame(const Subgraph& graph, const Operator& pad,
                const Operator& layer) {
  const Tensor& image = graph.tensors[pad.inputs[0]];
  const Tensor& padded = graph.tensors[pad.outputs[0]];
  const Shape& filter = graph.tensors[layer.inputs[1]].shape;
  const auto pads = ConstantInts(graph, pad.inputs[1]);
  if (!pads || pads->size() != 8 || filter.size() != 4 ||
      !IsStatic(image, 1, 3) || layer.attributes.padding != Padding::VALID) {
    return false;
  }
  Attributes attributes = layer.attributes;
  attributes.padding = Padding::SAME;
  const auto valid =
      MakeWindow(layer.attributes, padded.shape, filter[1], filter[2]);
  const auto same = MakeWindow(attributes, image.shape, filter[1], filter[2]);
  if (!valid.ok() || !same.ok()) return false;
  // Padding at the far end that no window reaches makes no difference.
  const std::vector<int64_t> wanted = {0,
                                       0,
                                       same->rows.pad_before,
                                       (*pads)[3],
                                       same->columns.pad_before,
                                       (*pads)[5],
                                       0,
                                       0};
  return *pads == wanted && same->rows.output == valid->rows.output &&
         same->columns.output == valid->columns.output;
}

}  // namespace

void FoldTransposes(Subgraph& graph) {
  const Uses uses(graph);
  for (Operator& op : graph.operators) {
    if (op.code != OpCode::BATCH_MATMUL || !IsPlainFloat(graph, op)) continue;
    for (const auto& [input, flag] :
         {std::pair(0, &op.attributes.adj_x), {1, &op.attributes.adj_y}}) {
      const Operator* transpose =
          Producer(graph, uses, op.inputs[input], OpCode::TRANSPOSE);
      if (transpose == nullptr || !SwapsLastAxes(graph, *transpose)) continue;
      op.inputs[input] = transpose->inputs[0];
      *flag = !*flag;
    }
  }
  RemoveDeadCode(graph);
}

void FuseActivations(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<bool> erase(graph.operators.size());
  for (Operator& op : graph.operators) {
    if (!IsPlainFloat(graph, op) ||
        !FindDescription(op.code)->fuses_activation) {
      continue;
    }
    // MINIMUM with 6 is no activation until MAXIMUM with 0 follows, so clamps
    // wait here until together they make one.
    std::vector<int> waiting;
    Range clamp = *FusedClamp(op.attributes);
    for (int next = uses.sole_consumer(op.outputs[0]); next != Uses::kNone;
         next = uses.sole_consumer(graph.operators[next].outputs[0])) {
      const std::optional<Range> limits = AsClamp(graph, graph.operators[next]);
      if (!limits) break;
      clamp = clamp.ClampedTo(*limits);
      waiting.push_back(next);
      const std::optional<Activation> activation = ActivationFor(clamp);
      if (!activation) continue;
      op.attributes.activation = *activation;
      for (const int fused : std::exchange(waiting, {})) {
        Absorb(graph, op, graph.operators[fused]);
        erase[fused] = true;
      }
    }
  }
  EraseOperators(graph, erase);
}

void FoldPads(Subgraph& graph) {
  const Uses uses(graph);
  for (Operator& op : graph.operators) {
    if ((op.code != OpCode::CONV_2D && op.code != OpCode::DEPTHWISE_CONV_2D) ||
        !IsPlainFloat(graph, op)) {
      continue;
    }
    const Operator* pad = Producer(graph, uses, op.inputs[0], OpCode::PAD);
    if (pad == nullptr || !PadsAsSame(graph, *pad, op)) continue;
    op.attributes.padding = Padding::SAME;
    op.inputs[0] = pad->inputs[0];
  }
  RemoveDeadCode(graph);
}

}  // namespace qcast
