#include "improve/equalize/free_channels.h"

#include <algorithm>

#include "ir/match.h"
#include "ir/responsive.h"
#include "targets/timing.h"

namespace qcast {
namespace {

// The unevenness from which a MUL is worth its time.
constexpr float kWorthScaler = 1.5F;

class Editor {
 public:
  explicit Editor(Subgraph& graph)
      : graph_(graph), uses_(graph), before_(graph.operators.size() + 1) {}

  const Uses& uses() const { return uses_; }

  TensorId AddFilled(TensorId owner, const char* suffix, Shape shape,
                     float value) {
    const std::vector<float> values(NumElements(shape), value);
    return AddTensor(
        graph_, MakeConstant(graph_.tensors[owner].name + suffix,
                             ElementType::FLOAT32, std::move(shape), values));
  }

  // The result is like the operator's first input.
  TensorId Insert(size_t index, Operator op, const char* suffix) {
    const TensorId result =
        AddTensor(graph_, ActivationLike(graph_.tensors[op.inputs[0]], suffix));
    op.outputs = {result};
    before_[index].push_back(std::move(op));
    return result;
  }

  void Finish() {
    std::vector<Operator> operators;
    for (size_t index = 0; index < before_.size(); ++index) {
      std::ranges::move(before_[index], std::back_inserter(operators));
      if (index == graph_.operators.size()) break;
      operators.push_back(std::move(graph_.operators[index]));
    }
    graph_.operators = std::move(operators);
  }

 private:
  Subgraph& graph_;
  Uses uses_;
  std::vector<std::vector<Operator>> before_;  // By operator.
};

// slope * x + offset, channel by channel.
Operator Depthwise(const Subgraph& graph, TensorId x, float slope, float offset,
                   Activation activation, Editor& editor) {
  const int channels = graph.tensors[x].shape.back();
  return {.code = OpCode::DEPTHWISE_CONV_2D,
          .inputs = {x,
                     editor.AddFilled(x, "/gate/weights", {1, 1, 1, channels},
                                      slope),
                     editor.AddFilled(x, "/gate/bias", {channels}, offset)},
          .attributes = {.activation = activation,
                         .padding = Padding::VALID,
                         .stride_h = 1,
                         .stride_w = 1,
                         .depth_multiplier = 1}};
}

}  // namespace

std::vector<Scaler> AddScalers(const ChannelClasses& classes,
                               const ChannelRules& rules,
                               const ChannelSizes& sizes, Subgraph& graph) {
  Editor editor(graph);
  const auto is_wide = [&](int index) {
    const std::vector<TensorId>& outputs = graph.operators[index].outputs;
    return !outputs.empty() && rules.wide.contains(outputs[0]);
  };
  const auto is_narrow_layer = [&](int index) {
    return classes.layers[index] && !is_wide(index);
  };
  std::vector<Scaler> scalers;
  for (TensorId id = 0;
       id < std::min(std::ssize(classes.of), std::ssize(sizes)); ++id) {
    const int producer = editor.uses().producer(id);
    if (producer == Uses::kNone || !classes.IsFixed(id) ||
        editor.uses().is_output(id) || rules.fixed.contains(id) ||
        Unevenness(sizes[id]) < kWorthScaler) {
      continue;
    }
    std::vector<int> readers = editor.uses().consumers(id);
    if (is_wide(producer)) {
      std::erase_if(readers, std::not_fn(is_narrow_layer));
    } else if (!is_narrow_layer(producer) ||
               !std::ranges::all_of(readers, is_wide)) {
      continue;
    }
    if (readers.empty()) continue;
    const TensorId ones =
        editor.AddFilled(id, "/factors", {graph.tensors[id].shape.back()}, 1);
    const TensorId result =
        editor.Insert(producer + 1, {OpCode::MUL, {id, ones}},
                      is_wide(producer) ? "/scaled" : "/unscaled");
    scalers.push_back({id, result});
    for (const int reader : readers)
      std::ranges::replace(graph.operators[reader].inputs, id, result);
  }
  editor.Finish();
  return scalers;
}

std::vector<Gate> FindGates(const Subgraph& graph, const SubgraphPlan& plan,
                            const Target& target) {
  std::vector<Gate> gates;
  if (!target.Allows(OpCode::MUL, Form::kInt8) ||
      !target.Allows(OpCode::MINIMUM, Form::kInt8) ||
      !target.AllowsPerAxis(OpCode::DEPTHWISE_CONV_2D, Form::kInt8))
    return gates;
  const Uses uses(graph);
  for (size_t index = 0; index < graph.operators.size(); ++index) {
    const Operator& op = graph.operators[index];
    const OperatorPlan& step = plan.operators[index];
    const bool is_hard = op.code == OpCode::HARD_SWISH;
    if ((!is_hard && SwishOf(graph, uses, op) == kNoTensor) ||
        (step.precision != Precision::kInteger && !step.is_float_for_speed))
      continue;
    const Tensor& x = graph.tensors[op.inputs[0]];
    if (x.rank() != 4 || !IsStatic(x, 3) || x.is_constant()) continue;
    const Subgraph added = {.tensors = {x, {.shape = {1, 1, 1, x.shape[3]}}}};
    double time = OperatorTime(added, {OpCode::DEPTHWISE_CONV_2D, {0, 1}, {0}},
                               Form::kInt8, target);
    // As it is, the whole activation may be one table.
    if (is_hard || target.fuses_tables)
      time +=
          OperatorTime(added, {OpCode::MUL, {0, 0}, {0}}, Form::kInt8, target);
    if (is_hard)
      time -= target.fuses_tables
                  ? TableTime(x, target)
                  : OperatorTime(graph, op, Form::kInt8, target);
    gates.push_back({op.inputs[0], op.outputs[0], time});
  }
  return gates;
}

void SplitGates(const std::set<TensorId>& results, Subgraph& graph) {
  using enum Activation;
  // Beyond this, LOGISTIC is within half a step of 0 or 1.
  constexpr float kSaturated = 6.5F;
  Editor editor(graph);
  for (size_t index = 0; index < graph.operators.size(); ++index) {
    Operator& op = graph.operators[index];
    if (op.outputs.empty() || !results.contains(op.outputs[0])) continue;
    const TensorId x = op.inputs[0];
    if (op.code == OpCode::LOGISTIC) {
      op.inputs[0] = editor.Insert(
          index, Depthwise(graph, x, 1, 0, NONE, editor), "/gate");
      graph.tensors[op.inputs[0]].stored_range = {-kSaturated, kSaturated};
      continue;
    }
    // In integers the range itself clips at one, and the MINIMUM goes.
    const TensorId ramp = editor.Insert(
        index, Depthwise(graph, x, 1.0F / 6, 0.5F, RELU, editor), "/gate");
    const TensorId gate = editor.Insert(
        index, {OpCode::MINIMUM, {ramp, editor.AddFilled(x, "/one", {}, 1)}},
        "/unit");
    graph.tensors[ramp].stored_range =
        graph.tensors[gate].stored_range = {0, 1};
    ReplaceOperator(graph, op, {OpCode::MUL, {x, gate}, op.outputs});
  }
  editor.Finish();
}

}  // namespace qcast
