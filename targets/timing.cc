#include "targets/timing.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <vector>

#include "ir/control_flow.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "ir/shape_rules.h"
#include "ir/walk.h"
#include "targets/cost.h"
#include "targets/obstacles.h"

namespace qcast {
namespace {

// Time follows the bytes of each operand, and loading a value is a few steps.
Timing Unmeasured(Form form) {
  const double bytes = form == Form::kInt8 ? 1 : form == Form::kInt16 ? 2 : 4;
  return {.read = 4 * bytes, .write = 4 * bytes, .mac = bytes};
}

Timing FindTiming(OpCode code, Form form, const Target& target) {
  if (form == Form::kUInt8) form = Form::kInt8;
  const OpDescription* description = FindDescription(code);
  if (!target.times.contains(code) && description != nullptr &&
      description->is_recurrent()) {
    code = OpCode::UNIDIRECTIONAL_SEQUENCE_LSTM;
  }
  const Timings& timings =
      target.times.contains(code) ? target.times.at(code) : target.other_times;
  for (const Form nearest : {form, Form::kFloat, Form::kInt8}) {
    if (timings.contains(nearest)) return timings.at(nearest);
  }
  return target.times.empty() ? Unmeasured(form) : Timing();
}

// Whether its inner loop runs along the channels, and not the whole tensor.
bool WorksByRows(const Subgraph& graph, const Operator& op) {
  const Tensor& output = graph.tensors[op.outputs[0]];
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr || output.rank() == 0 || output.shape.back() <= 0)
    return false;
  return description->has_weights() ||
         std::ranges::any_of(InputsWithRole(op, Role::kData), [&](TensorId id) {
           const int64_t size = graph.tensors[id].num_elements();
           return size > 1 && size == output.shape.back() &&
                  size < output.num_elements();
         });
}

// A delegate does these once, or within the next operator.
bool IsFree(const Subgraph& graph, const Uses& uses, const Operator& op) {
  if (op.outputs.empty() || op.input(0) == kNoTensor) return true;
  if (op.code == OpCode::PAD) {
    const int next = uses.sole_consumer(op.outputs[0]);
    return next != Uses::kNone &&
           graph.operators[next].attributes.padding == Padding::VALID &&
           (graph.operators[next].code == OpCode::CONV_2D ||
            graph.operators[next].code == OpCode::DEPTHWISE_CONV_2D);
  }
  return (op.code == OpCode::DEQUANTIZE || op.code == OpCode::DENSIFY) &&
         graph.tensors[op.inputs[0]].is_constant();
}

// By tensor: the 8-bit tensor of which it is an element-wise function, with no
// other operands than single constants. kNoTensor if there is none.
std::vector<TensorId> FindSources(const Subgraph& graph, const Target& target) {
  std::vector<TensorId> sources(graph.tensors.size(), kNoTensor);
  for (const Operator& op : graph.operators) {
    const OpDescription* description = FindDescription(op.code);
    if (description == nullptr || op.outputs.size() != 1 ||
        (description->shape_rule != shape_rules::SameAsInput &&
         description->shape_rule != shape_rules::BroadcastInputs) ||
        FindTiming(op.code, FormOf(graph, op), target).is_declined)
      continue;
    std::set<TensorId> own;
    for (const TensorId id : InputsWithRole(op, Role::kData)) {
      const Tensor& input = graph.tensors[id];
      if (input.is_constant() && input.num_elements() == 1) continue;
      const bool holds_codes =
          !input.is_constant() && BitWidth(input.type) == 8;
      own.insert(sources[id] != kNoTensor ? sources[id]
                 : holds_codes            ? id
                                          : kNoTensor);
    }
    if (own.size() == 1) sources[op.outputs[0]] = *own.begin();
  }
  return sources;
}

// By tensor: whether it lies within a table, and is never computed.
std::vector<bool> FindFused(const Subgraph& graph, const Uses& uses,
                            const Target& target) {
  std::vector<bool> is_fused(graph.tensors.size());
  if (!target.fuses_tables) return is_fused;
  const std::vector<TensorId> sources = FindSources(graph, target);
  for (const Operator& op : graph.operators | std::views::reverse) {
    if (op.outputs.size() != 1) continue;
    const TensorId id = op.outputs[0];
    is_fused[id] =
        sources[id] != kNoTensor && !uses.is_output(id) &&
        std::ranges::all_of(uses.consumers(id), [&](int index) {
          const std::vector<TensorId>& next = graph.operators[index].outputs;
          return next.size() == 1 && sources[next[0]] == sources[id] &&
                 (is_fused[next[0]] ||
                  BitWidth(graph.tensors[next[0]].type) == 8);
        });
  }
  return is_fused;
}

double TimeOf(const Model& model, int subgraph, const Target& target,
              std::vector<double>& known) {
  if (known[subgraph] >= 0) return known[subgraph];
  known[subgraph] = 0;
  const Subgraph& graph = model.subgraphs[subgraph];
  const Uses uses(graph);
  const std::vector<bool> is_fused = FindFused(graph, uses, target);
  double time = 0;
  for (const Operator& op : graph.operators) {
    if (!IsFree(graph, uses, op) && !is_fused[op.outputs[0]]) {
      time += AnyMarked(op.inputs, is_fused)
                  ? TableTime(graph.tensors[op.outputs[0]], target)
                  : OperatorTime(graph, op, FormOf(graph, op), target);
    }
    for (const int callee : CalledSubgraphs(op)) {
      if (op.code != OpCode::CALL_ONCE)
        time += TimeOf(model, callee, target, known);
    }
  }
  return known[subgraph] = time;
}

}  // namespace

double OperatorTime(const Subgraph& graph, const Operator& op, Form form,
                    const Target& target) {
  if (op.outputs.empty()) return 0;
  if (form != Form::kFloat && target.times.contains(op.code) &&
      target.times.at(op.code).contains(Form::kInt4) &&
      std::ranges::any_of(InputsWithRole(op, Role::kWeights), [&](TensorId id) {
        return BitWidth(graph.tensors[id].type) < 8;
      }))
    form = Form::kInt4;
  const Timing timing = FindTiming(op.code, form, target);
  const auto size = [&](TensorId id) {
    return static_cast<double>(graph.tensors[id].num_elements());
  };
  double padding = 1;
  if (WorksByRows(graph, op)) {
    const double channels = graph.tensors[op.outputs[0]].shape.back();
    padding = std::ceil(channels / timing.tile) * timing.tile / channels;
  }
  double values = 0;
  double weights = 0;
  double results = 0;
  for (const TensorId id : op.outputs) results += size(id);
  // An operator that picks values reads no more than it writes.
  const OpDescription* description = FindDescription(op.code);
  const double most = description != nullptr &&
                              !target.times.contains(op.code) &&
                              description->scale_rule == ScaleRule::kSelects
                          ? results
                          : Range::kInfinity;
  for (const TensorId id : InputsWithRole(op, Role::kData)) {
    if (!graph.tensors[id].is_constant()) values += std::min(size(id), most);
  }
  for (const TensorId id : InputsWithRole(op, Role::kWeights)) {
    const bool is_computed =
        op.code == OpCode::BATCH_MATMUL && !graph.tensors[id].is_constant();
    (is_computed ? values : weights) += size(id);
  }
  const bool has_window =
      op.code == OpCode::CONV_2D && op.input(1) != kNoTensor &&
      NumElements(graph.tensors[op.inputs[1]].shape, 1, 3) > 1;
  return timing.call + timing.read * values + timing.write * padding * results +
         timing.weight * weights +
         (timing.mac + (has_window ? timing.window : 0)) * padding *
             static_cast<double>(CountMacs(graph, op));
}

double CastTime(const Tensor& tensor, OpCode cast, Form form,
                const Target& target) {
  const Timing timing = FindTiming(cast, form, target);
  return timing.call + (timing.read + timing.write) *
                           static_cast<double>(tensor.num_elements());
}

double TableTime(const Tensor& tensor, const Target& target) {
  return CastTime(tensor, OpCode::LOGISTIC, Form::kInt8, target);
}

double ModelTime(const Model& model, int subgraph, const Target& target) {
  std::vector<double> known(model.subgraphs.size(), -1);
  return std::max(TimeOf(model, subgraph, target, known), 1.0);
}

bool IsSlowInInt8(const Subgraph& graph, const Operator& op,
                  const Target& target) {
  if (op.outputs.empty() ||
      !FindTiming(op.code, Form::kInt8, target).is_declined ||
      FindTiming(op.code, Form::kFloat, target).is_declined)
    return false;
  double in_float = OperatorTime(graph, op, Form::kFloat, target) +
                    CastTime(graph.tensors[op.outputs[0]], OpCode::QUANTIZE,
                             Form::kInt8, target);
  for (const TensorId id : InputsWithRole(op, Role::kData)) {
    if (!graph.tensors[id].is_constant())
      in_float +=
          CastTime(graph.tensors[id], OpCode::DEQUANTIZE, Form::kInt8, target);
  }
  return OperatorTime(graph, op, Form::kInt8, target) > in_float + kLeastSaving;
}

}  // namespace qcast
