#include "ir/match.h"

#include <algorithm>
#include <cmath>

#include "ir/control_flow.h"
#include "ir/runnable.h"

namespace qcast {

bool IsFloatConstant(const Subgraph& graph, TensorId id) {
  return id != kNoTensor && graph.tensors[id].is_float() &&
         graph.tensors[id].is_dense_constant() &&
         std::ranges::count(graph.inputs, id) == 0;
}

bool TouchesFloat(const Subgraph& graph, const Operator& op) {
  const auto is_float = [&](TensorId id) {
    return id != kNoTensor && graph.tensors[id].is_float();
  };
  return !IsCast(op) && (std::ranges::any_of(op.inputs, is_float) ||
                         std::ranges::any_of(op.outputs, is_float));
}

bool IsPlainFloat(const Subgraph& graph, const Operator& op) {
  if (!CheckRunnable(graph, op).ok()) return false;
  const OpDescription& description = *FindDescription(op.code);
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    if (op.inputs[i] != kNoTensor && HoldsValues(description.role(i)) &&
        !graph.tensors[op.inputs[i]].is_float()) {
      return false;
    }
  }
  return description.data_types == DataTypes::kOwnOutput ||
         graph.tensors[op.outputs[0]].is_float();
}

bool IsNormWithGain(const Model& model, const Subgraph& graph,
                    const Operator& op) {
  if (op.code != OpCode::STABLEHLO_COMPOSITE ||
      op.attributes.name != "odml.rms_norm" || op.inputs.size() != 2 ||
      op.outputs.size() != 1 || !IsFloatConstant(graph, op.inputs[1]))
    return false;
  const Shape& shape = graph.tensors[op.outputs[0]].shape;
  if (shape.empty() ||
      graph.tensors[op.inputs[1]].num_elements() != shape.back())
    return false;
  const Subgraph& body = model.subgraphs[CalledSubgraphs(op)[0]];
  const Uses uses(body);
  const int reader = uses.sole_consumer(body.inputs[1]);
  return reader != Uses::kNone && reader == uses.producer(body.outputs[0]) &&
         body.operators[reader].code == OpCode::MUL &&
         !body.operators[reader].has_activation();
}

bool IsDenseLayer(const Subgraph& graph, const Operator& op) {
  if (op.code != OpCode::FULLY_CONNECTED || !IsPlainFloat(graph, op) ||
      !IsFloatConstant(graph, op.inputs[1]) ||
      graph.tensors[op.inputs[0]].is_constant() ||
      op.attributes.weights_format != 0) {
    return false;
  }
  const Tensor& weights = graph.tensors[op.inputs[1]];
  const TensorId bias = op.input(2);
  return weights.rank() == 2 && weights.num_elements() > 0 &&
         (bias == kNoTensor ||
          (IsFloatConstant(graph, bias) &&
           graph.tensors[bias].num_elements() == weights.shape[0]));
}

std::optional<WithConstant> MatchConstantOperand(const Subgraph& graph,
                                                 const Operator& op) {
  if (op.inputs.size() != 2) return std::nullopt;
  const bool first = IsFloatConstant(graph, op.inputs[0]);
  if (first == IsFloatConstant(graph, op.inputs[1])) return std::nullopt;
  return WithConstant{op.inputs[first ? 1 : 0], op.inputs[first ? 0 : 1]};
}

float MagnitudeRatio(const Tensor& constant) {
  Range magnitudes;
  for (const float value : constant.values<float>()) {
    if (value != 0) {
      magnitudes = magnitudes.Union({std::abs(value), std::abs(value)});
    }
  }
  return magnitudes.empty() ? 1 : magnitudes.max / magnitudes.min;
}

std::optional<std::vector<float>> Reciprocals(const Subgraph& graph,
                                              TensorId id) {
  if (!IsFloatConstant(graph, id)) return std::nullopt;
  std::vector<float> factors;
  for (const float divisor : graph.tensors[id].values<float>()) {
    if (!std::isnormal(factors.emplace_back(1 / divisor))) return std::nullopt;
  }
  return factors;
}

std::vector<bool> FindTail(const Subgraph& graph) {
  std::vector<bool> is_tail(graph.tensors.size(), true);
  for (auto op = graph.operators.rbegin(); op != graph.operators.rend(); ++op) {
    if (InputsWithRole(*op, Role::kWeights).empty() &&
        std::ranges::all_of(op->outputs,
                            [&](TensorId id) { return is_tail[id]; })) {
      continue;
    }
    for (const TensorId id : op->inputs) {
      if (id != kNoTensor) is_tail[id] = false;
    }
  }
  return is_tail;
}

std::vector<bool> FindHead(const Subgraph& graph) {
  const auto is_layer = [&](const Operator& op) {
    const std::vector<TensorId> weights = InputsWithRole(op, Role::kWeights);
    if (weights.empty()) return false;
    const Tensor& matrix = graph.tensors[weights[0]];
    const bool is_product =
        op.code == OpCode::FULLY_CONNECTED || op.code == OpCode::BATCH_MATMUL;
    if (!is_product || matrix.rank() < 2) return true;
    const int last = matrix.rank() - 1;
    return matrix.shape[WeightAxis(op, matrix.rank()) == last ? last - 1
                                                              : last] != 1;
  };
  std::vector<bool> is_head(graph.tensors.size(), true);
  for (const Operator& op : graph.operators) {
    // Ids and positions start afresh, wherever they come from.
    const bool follows_layer =
        is_layer(op) || std::ranges::any_of(op.inputs, [&](TensorId id) {
          return id != kNoTensor && graph.tensors[id].is_float() &&
                 !is_head[id];
        });
    for (const TensorId id : op.outputs) is_head[id] = !follows_layer;
  }
  return is_head;
}

}  // namespace qcast
