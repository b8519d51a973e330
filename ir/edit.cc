#include "ir/edit.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace qcast {

Uses::Uses(const Subgraph& graph) : uses_(graph.tensors.size()) {
  for (int index = 0; index < std::ssize(graph.operators); ++index) {
    const Operator& op = graph.operators[index];
    for (const TensorId id : op.outputs) uses_[id].producer = index;
    for (const TensorId id : op.inputs) {
      if (id == kNoTensor) continue;
      std::vector<int>& consumers = uses_[id].consumers;
      if (consumers.empty() || consumers.back() != index) {
        consumers.push_back(index);
      }
    }
  }
  for (const TensorId id : graph.outputs) uses_[id].is_output = true;
}

int Uses::sole_consumer(TensorId id) const {
  const Use& use = uses_[id];
  return use.consumers.size() == 1 && !use.is_output ? use.consumers[0] : kNone;
}

TensorId AddTensor(Subgraph& graph, Tensor tensor) {
  graph.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(graph.tensors.size() - 1);
}

Tensor ActivationLike(const Tensor& like, const std::string& suffix) {
  return {.name = like.name + suffix,
          .shape = like.shape,
          .shape_signature = like.shape_signature,
          .has_rank = like.has_rank};
}

Tensor QuantizedLike(const Tensor& like, const std::string& suffix,
                     const UniformType& type) {
  Tensor tensor = ActivationLike(like, suffix);
  tensor.type = ElementTypeOf(type.storage());
  tensor.quantization = type;
  return tensor;
}

TensorId AddInt32Constant(Subgraph& graph, std::string name,
                          const std::vector<int>& values) {
  return AddTensor(graph,
                   MakeConstant(std::move(name), ElementType::INT32,
                                {static_cast<int>(values.size())}, values));
}

void SetConstant(Subgraph& graph, Operator& op, int input,
                 std::vector<float> values) {
  const Tensor& old = graph.tensors[op.inputs[input]];
  op.inputs[input] =
      AddTensor(graph, MakeConstant(old.name, ElementType::FLOAT32, old.shape,
                                    std::move(values)));
}

std::vector<TensorId> IdentityMap(const Subgraph& graph) {
  std::vector<TensorId> ids(graph.tensors.size());
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

void ReplaceUses(Subgraph& graph, const std::vector<TensorId>& replacements) {
  const auto replace = [&](std::vector<TensorId>& ids) {
    for (TensorId& id : ids) {
      while (id != kNoTensor && id < std::ssize(replacements) &&
             replacements[id] != id) {
        id = replacements[id];
      }
    }
  };
  for (Operator& op : graph.operators) replace(op.inputs);
  replace(graph.outputs);
}

void InheritNames(const Subgraph& graph, const Operator& replaced,
                  Operator& op) {
  std::vector<std::string> types = replaced.former_types;
  std::vector<std::string> names = replaced.former_names;
  types.push_back(replaced.name());
  for (const TensorId id : replaced.outputs) {
    names.push_back(graph.tensors[id].name);
  }
  op.former_types.insert(op.former_types.end(), types.begin(), types.end());
  op.former_names.insert(op.former_names.end(), names.begin(), names.end());
}

void ReplaceOperator(const Subgraph& graph, Operator& op,
                     Operator replacement) {
  InheritNames(graph, op, replacement);
  op = std::move(replacement);
}

void Absorb(const Subgraph& graph, Operator& op, const Operator& next) {
  InheritNames(graph, next, op);
  op.former_names.push_back(graph.tensors[op.outputs[0]].name);
  op.outputs = next.outputs;
}

void EraseOperators(Subgraph& graph, const std::vector<bool>& erase) {
  std::erase_if(graph.operators, [&](const Operator& op) {
    return erase[&op - graph.operators.data()];
  });
}

void DropUnusedTensors(Subgraph& graph) {
  std::vector<TensorId> new_ids(graph.tensors.size(), kNoTensor);
  std::vector<Tensor> kept;
  const auto keep = [&](TensorId& id) {
    if (new_ids[id] == kNoTensor) {
      new_ids[id] = static_cast<TensorId>(kept.size());
      kept.push_back(std::move(graph.tensors[id]));
    }
    id = new_ids[id];
  };
  const auto keep_all = [&](std::vector<TensorId>& ids) {
    for (TensorId& id : ids) {
      if (id != kNoTensor) keep(id);
    }
  };
  keep_all(graph.inputs);
  keep_all(graph.outputs);
  for (Operator& op : graph.operators) {
    keep_all(op.inputs);
    keep_all(op.outputs);
    keep_all(op.intermediates);
  }
  // The list grows while it is walked.
  for (size_t i = 0; i != kept.size(); ++i) {
    std::vector<TensorId> ids = kept[i].parameter_tensors;
    std::ranges::for_each(ids, keep);
    kept[i].parameter_tensors = std::move(ids);
  }
  graph.tensors = std::move(kept);
}

}  // namespace qcast
