#include "improve/equalize/free_channels.h"

#include <algorithm>

#include "ir/match.h"

namespace qcast {
namespace {

// The unevenness from which the added operators are worth their time.
constexpr float kWorthScaler = 1.5F;
constexpr float kWorthGate = 4;

class Editor {
 public:
  Editor(Subgraph& graph, ChannelSizes& sizes)
      : graph_(graph),
        sizes_(sizes),
        uses_(graph),
        before_(graph.operators.size() + 1) {
    sizes.resize(graph.tensors.size());
  }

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
    sizes_.resize(graph_.tensors.size());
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
    sizes_.resize(graph_.tensors.size());
  }

 private:
  Subgraph& graph_;
  ChannelSizes& sizes_;
  Uses uses_;
  std::vector<std::vector<Operator>> before_;  // By operator.
};

// x + offset, channel by channel.
Operator Depthwise(const Subgraph& graph, TensorId x, float offset,
                   Activation activation, Editor& editor) {
  const int channels = graph.tensors[x].shape.back();
  return {
      .code = OpCode::DEPTHWISE_CONV_2D,
      .inputs = {x,
                 editor.AddFilled(x, "/gate/weights", {1, 1, 1, channels}, 1),
                 editor.AddFilled(x, "/gate/bias", {channels}, offset)},
      .attributes = {.activation = activation,
                     .padding = Padding::VALID,
                     .stride_h = 1,
                     .stride_w = 1,
                     .depth_multiplier = 1}};
}

}  // namespace

std::vector<TensorId> AddScalers(const ChannelClasses& classes,
                                 const ChannelRules& rules, Subgraph& graph,
                                 ChannelSizes& sizes) {
  Editor editor(graph, sizes);
  const auto is_wide = [&](int index) {
    const std::vector<TensorId>& outputs = graph.operators[index].outputs;
    return !outputs.empty() && rules.wide.contains(outputs[0]);
  };
  const auto is_narrow_layer = [&](int index) {
    return classes.layers[index] && !is_wide(index);
  };
  std::vector<TensorId> results;
  for (TensorId id = 0; id < std::ssize(classes.of); ++id) {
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
    results.push_back(
        editor.Insert(producer + 1, {OpCode::MUL, {id, ones}},
                      is_wide(producer) ? "/scaled" : "/unscaled"));
    sizes[results.back()] = sizes[id];
    for (const int reader : readers) {
      std::ranges::replace(graph.operators[reader].inputs, id, results.back());
    }
  }
  editor.Finish();
  return results;
}

void SplitGates(const ChannelRules& rules, Subgraph& graph,
                ChannelSizes& sizes) {
  using enum Activation;
  Editor editor(graph, sizes);
  for (size_t index = 0; index < graph.operators.size(); ++index) {
    Operator& op = graph.operators[index];
    if (op.code != OpCode::HARD_SWISH && op.code != OpCode::LOGISTIC) continue;
    const TensorId x = op.inputs[0];
    const TensorId y = op.outputs[0];
    if (!IsPlainFloat(graph, op) || graph.tensors[x].rank() != 4 ||
        !IsStatic(graph.tensors[x], 3) ||
        editor.uses().producer(x) == Uses::kNone || rules.wide.contains(y) ||
        rules.fixed.contains(x) || Unevenness(sizes[x]) < kWorthGate) {
      continue;
    }
    if (op.code == OpCode::HARD_SWISH) {
      const TensorId sixfold =
          editor.Insert(index, Depthwise(graph, x, 3, RELU6, editor), "/gate");
      const TensorId sixth = editor.AddFilled(x, "/sixth", {}, 1.0F / 6);
      const TensorId gate =
          editor.Insert(index, {OpCode::MUL, {sixfold, sixth}}, "/unit");
      ReplaceOperator(graph, op, {OpCode::MUL, {x, gate}, {y}});
    } else if (const int reader = editor.uses().sole_consumer(y);
               reader != Uses::kNone &&
               graph.operators[reader].code == OpCode::MUL &&
               std::ranges::count(graph.operators[reader].inputs, x) == 1) {
      op.inputs[0] =
          editor.Insert(index, Depthwise(graph, x, 0, NONE, editor), "/gate");
      sizes[op.inputs[0]] = sizes[x];
    }
  }
  editor.Finish();
}

}  // namespace qcast
