#include "improve/equalize/channel_classes.h"

#include <algorithm>

#include "base/disjoint_sets.h"
#include "ir/match.h"

namespace qcast {
namespace {

// Of the operators that pass factors or take them up.
bool IsLinear(const Operator& op) {
  using enum OpCode;
  constexpr OpCode kOthers[] = {RELU,       RELU6,     PRELU,   LEAKY_RELU,
                                ABS,        MAXIMUM,   MINIMUM, MAX_POOL_2D,
                                REDUCE_MAX, REDUCE_MIN};
  return !op.has_activation() && std::ranges::count(kOthers, op.code) == 0;
}

class Joiner {
 public:
  Joiner(const Subgraph& graph, const ChannelRules& rules,
         ChannelClasses& classes)
      : graph_(graph), uses_(graph), rules_(rules), classes_(classes) {
    int nodes = 1;
    for (const Tensor& tensor : graph.tensors) {
      const bool has_channels = tensor.is_float() && !tensor.is_constant() &&
                                !tensor.is_variable && tensor.rank() > 0 &&
                                IsStatic(tensor, tensor.rank() - 1);
      widths_.push_back(has_channels ? tensor.shape.back() : 0);
      starts_.push_back(nodes);
      nodes += widths_.back();
    }
    nodes_ = DisjointSets(nodes);
  }

  void Run() {
    for (const TensorId id : rules_.fixed) Fix(id);
    Fix(graph_.inputs);
    Fix(graph_.outputs);
    for (size_t index = 0; index < graph_.operators.size(); ++index) {
      const Operator& op = graph_.operators[index];
      if (!Connect(index)) {
        Fix(op.inputs);
        Fix(op.outputs);
      } else if (op.code == OpCode::RELU6 ||
                 op.attributes.activation == Activation::RELU6) {
        classes_.is_capped[op.outputs[0]] = true;
      } else if (op.attributes.activation != Activation::NONE &&
                 op.attributes.activation != Activation::RELU) {
        Fix(op.outputs);
      }
    }
    classes_.count = nodes_.size();
    for (TensorId id = 0; id < std::ssize(widths_); ++id) {
      std::vector<int>& of = classes_.of.emplace_back(widths_[id]);
      for (int c = 0; c < widths_[id]; ++c) {
        of[c] = nodes_.Root(starts_[id] + c);
      }
      if (std::ranges::count(of, ChannelClasses::kFixed) == widths_[id]) {
        of.clear();
      }
    }
    for (const Operator* op : products_) {
      const auto root = [&](TensorId id, int c) {
        return nodes_.Root(starts_[id] + c);
      };
      for (int c = 0; c < widths_[op->outputs[0]]; ++c) {
        classes_.products.push_back({root(op->outputs[0], c),
                                     root(op->inputs[0], c),
                                     root(op->inputs[1], c)});
      }
    }
    classes_.is_linear.assign(classes_.count, true);
    classes_.is_linear[ChannelClasses::kFixed] = false;
    for (const Operator& op : graph_.operators) {
      if (op.outputs.empty() || IsLinear(op)) continue;
      for (const int group : classes_.of[op.outputs[0]])
        classes_.is_linear[group] = false;
    }
  }

 private:
  void Fix(TensorId id) {
    for (int c = 0; id != kNoTensor && c < widths_[id]; ++c) {
      nodes_.Join(ChannelClasses::kFixed, starts_[id] + c);
    }
  }
  void Fix(const std::vector<TensorId>& ids) {
    for (const TensorId id : ids) Fix(id);
  }

  // The input's channels are the output's from `first` on.
  bool Embed(TensorId input, TensorId output, int64_t first) {
    if (widths_[input] == 0 || first < 0 ||
        first + widths_[input] > widths_[output]) {
      return false;
    }
    for (int c = 0; c < widths_[input]; ++c) {
      nodes_.Join(starts_[input] + c,
                  starts_[output] + static_cast<int>(first) + c);
    }
    return true;
  }

  bool Pass(TensorId input, TensorId output) {
    return widths_[input] == widths_[output] && Embed(input, output, 0);
  }

  bool IsChannelConstant(TensorId id, TensorId output) const {
    const Tensor& constant = graph_.tensors[id];
    return IsFloatConstant(graph_, id) && constant.rank() > 0 &&
           constant.shape.back() == widths_[output];
  }

  // Returns whether the operator lets factors through, or takes them up.
  bool Connect(size_t index) {
    const Operator& op = graph_.operators[index];
    if (const std::optional<LinearLayer>& layer = classes_.layers[index]) {
      const TensorId input = op.inputs[layer->data];
      if (widths_[input] == 0 ||
          layer->groups * layer->channels % widths_[input] != 0) {
        Fix(input);
      }
      if (widths_[op.outputs[0]] != layer->outputs) Fix(op.outputs);
      return true;
    }
    if (!IsPlainFloat(graph_, op) || widths_[op.outputs[0]] == 0) return false;
    if (op.code == OpCode::MUL) return ConnectProduct(index);
    const OpDescription& description = *FindDescription(op.code);
    if (!description.is_homogeneous && op.code != OpCode::RELU6) return false;
    if (description.keeps_order) return ConnectReshape(op);
    if (op.code == OpCode::CONCATENATION) return ConnectConcatenation(op);
    if (op.code == OpCode::PRELU) {
      Fix(op.inputs[1]);
      return Pass(op.inputs[0], op.outputs[0]);
    }
    const std::optional<int64_t> first = FirstChannel(op, description);
    if (!first) return false;
    if (op.code == OpCode::PAD) {
      return Embed(op.inputs[0], op.outputs[0], *first);
    }
    return std::ranges::all_of(InputsWithRole(op, Role::kData),
                               [&](TensorId id) {
                                 return IsChannelConstant(id, op.outputs[0]) ||
                                        Pass(id, op.outputs[0]);
                               });
  }

  // Where the output has the input's first channel; nothing if the operator
  // mixes or moves the channels.
  std::optional<int64_t> FirstChannel(const Operator& op,
                                      const OpDescription& description) const {
    const bool reduces = description.shape_rule == shape_rules::Reduce;
    if (!reduces && op.code != OpCode::PAD && op.code != OpCode::TRANSPOSE) {
      return 0;
    }
    const int last = graph_.tensors[op.inputs[0]].rank() - 1;
    const auto parameter = ConstantInts(graph_, op.inputs[1]);
    if (!parameter || parameter->size() < (op.code == OpCode::PAD ? 2 : 1)) {
      return std::nullopt;
    }
    if (op.code == OpCode::PAD) return parameter->end()[-2];
    const auto is_last = [&](int64_t axis) {
      return axis == last || axis == -1;
    };
    const bool keeps = reduces ? std::ranges::none_of(*parameter, is_last)
                               : is_last(parameter->back());
    return keeps ? std::optional<int64_t>(0) : std::nullopt;
  }

  bool ConnectReshape(const Operator& op) {
    const TensorId input = op.inputs[0];
    const TensorId output = op.outputs[0];
    const auto [least, most] = std::minmax(widths_[input], widths_[output]);
    if (least == 0 || most % least != 0) return false;
    for (int c = 0; c < most; ++c) {
      nodes_.Join(starts_[input] + c % widths_[input],
                  starts_[output] + c % widths_[output]);
    }
    return true;
  }

  bool ConnectConcatenation(const Operator& op) {
    const TensorId output = op.outputs[0];
    const int axis = op.attributes.axis;
    const bool is_last =
        axis == -1 || axis == graph_.tensors[output].rank() - 1;
    int64_t first = 0;
    return std::ranges::all_of(op.inputs, [&](TensorId id) {
      return is_last
                 ? Embed(id, output, std::exchange(first, first + widths_[id]))
                 : Pass(id, output);
    });
  }

  bool IsGate(TensorId id) const {
    const int producer = uses_.producer(id);
    if (producer == Uses::kNone) return true;
    const Operator& op = graph_.operators[producer];
    const OpDescription* description = FindDescription(op.code);
    return description == nullptr ||
           description->scale_rule == ScaleRule::kFixed ||
           op.code == OpCode::MINIMUM ||
           (op.code == OpCode::MUL && MatchConstantOperand(graph_, op));
  }

  // Whether only layers read it, so that it can take any factors.
  bool IsFree(TensorId id) const {
    return !uses_.is_output(id) && !rules_.fixed.contains(id) &&
           std::ranges::all_of(uses_.consumers(id), [&](int index) {
             const std::optional<LinearLayer>& layer = classes_.layers[index];
             return layer && layer->groups * layer->channels == widths_[id];
           });
  }

  // Unless the product is free, one operand carries the factors, and the other
  // stays as it is.
  bool ConnectProduct(size_t index) {
    const Operator& op = graph_.operators[index];
    const TensorId output = op.outputs[0];
    if (const auto match = MatchConstantOperand(graph_, op)) {
      classes_.is_scaler[index] = rules_.wide.contains(output) &&
                                  IsChannelConstant(match->constant, output) &&
                                  widths_[match->computed] == widths_[output];
      return classes_.is_scaler[index] || Pass(match->computed, output);
    }
    if (IsFree(output) && !op.has_activation() &&
        graph_.tensors[op.inputs[0]].shape !=
            graph_.tensors[op.inputs[1]].shape &&
        widths_[op.inputs[0]] == widths_[output] &&
        widths_[op.inputs[1]] == widths_[output]) {
      products_.push_back(&op);
      return true;
    }
    const auto merit = [&](TensorId id) {
      return std::pair(graph_.tensors[id].num_elements(), !IsGate(id));
    };
    const int carrier = merit(op.inputs[0]) >= merit(op.inputs[1]) ? 0 : 1;
    Fix(op.inputs[1 - carrier]);
    return Pass(op.inputs[carrier], output);
  }

  const Subgraph& graph_;
  Uses uses_;
  const ChannelRules& rules_;
  ChannelClasses& classes_;
  // By tensor: its channels are so many nodes, from that one on.
  std::vector<int> widths_;
  std::vector<int> starts_;
  // A class goes by its lowest node, so the fixed one keeps its number.
  DisjointSets nodes_;
  std::vector<const Operator*> products_;
};

}  // namespace

bool ChannelClasses::IsFixed(TensorId id) const { return of[id].empty(); }

ChannelClasses FindChannelClasses(const Model& model, int subgraph,
                                  const ChannelRules& rules) {
  const Subgraph& graph = model.subgraphs[subgraph];
  ChannelClasses classes = {
      .is_capped = std::vector<bool>(graph.tensors.size()),
      .layers = FindLayers(model, subgraph),
      .is_scaler = std::vector<bool>(graph.operators.size())};
  // Factors of its own would store a layer's shared weights twice.
  for (std::optional<LinearLayer>& layer : classes.layers) {
    if (layer && layer->is_shared) layer.reset();
  }
  Joiner(graph, rules, classes).Run();
  return classes;
}

}  // namespace qcast
