#include "evaluate/simulation.h"

#include <algorithm>
#include <utility>

#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "quant/dense.h"

namespace qcast {
namespace {

// Takes the integers out of a graph. Its casts become CASTs from float to
// float.
class Floater {
 public:
  Floater(Subgraph& graph, std::vector<std::optional<UniformType>>& rounding)
      : graph_(graph), rounding_(rounding), originals_(graph.tensors) {}

  // Returns whether there were any.
  bool Run() {
    bool has_codes = false;
    for (TensorId id = 0; id < std::ssize(originals_); ++id) {
      if (!HoldsCodes(id)) continue;
      graph_.tensors[id] = ActivationLike(originals_[id], "");
      has_codes = true;
    }
    std::vector<Operator> operators = std::exchange(graph_.operators, {});
    for (TensorId& input : graph_.inputs) {
      if (!HoldsCodes(input)) continue;
      rounding_[input] = originals_[input].quantization;
      const TensorId exact = AddTensor(graph_, graph_.tensors[input]);
      graph_.operators.push_back({OpCode::CAST, {exact}, {input}});
      input = exact;
    }
    for (Operator& op : operators) Rewrite(std::move(op));
    return has_codes;
  }

 private:
  bool HoldsCodes(TensorId id) const {
    return id != kNoTensor && originals_[id].quantization &&
           !originals_[id].is_constant() && !originals_[id].is_variable &&
           originals_[id].num_elements() > 0;
  }

  void Rewrite(Operator op) {
    const auto holds_codes = [this](TensorId id) { return HoldsCodes(id); };
    const OpDescription* description = FindDescription(op.code);
    if (std::ranges::none_of(op.inputs, holds_codes) &&
        std::ranges::none_of(op.outputs, holds_codes)) {
      graph_.operators.push_back(std::move(op));
    } else if (description == nullptr ||
               description->IndexOf(Role::kState) >= 0 ||
               op.code == OpCode::CAST) {
      KeepInteger(std::move(op));
    } else {
      MakeFloat(std::move(op), *description);
    }
  }

  void KeepInteger(Operator op) {
    for (TensorId& id : op.inputs) {
      if (!HoldsCodes(id)) continue;
      const TensorId codes = AddTensor(graph_, originals_[id]);
      graph_.operators.push_back({OpCode::QUANTIZE, {id}, {codes}});
      id = codes;
    }
    const size_t index = graph_.operators.size();
    graph_.operators.push_back(op);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      if (!HoldsCodes(op.outputs[i])) continue;
      const TensorId codes = AddTensor(graph_, originals_[op.outputs[i]]);
      graph_.operators[index].outputs[i] = codes;
      graph_.operators.push_back(
          {OpCode::DEQUANTIZE, {codes}, {op.outputs[i]}});
    }
  }

  void MakeFloat(Operator op, const OpDescription& description) {
    for (const TensorId id : op.outputs) {
      if (!HoldsCodes(id)) continue;
      const UniformType& type = *originals_[id].quantization;
      // Whoever made the values that an operator only moves has rounded them.
      const bool only_moves =
          description.scale_rule == ScaleRule::kSelects &&
          std::ranges::all_of(op.inputs, [&](TensorId input) {
            return !HoldsCodes(input) ||
                   originals_[input].quantization->StoresSameAs(type);
          });
      if (!only_moves) rounding_[id] = type;
    }
    for (TensorId& id : op.inputs) {
      if (id == kNoTensor || !originals_[id].is_constant() ||
          !originals_[id].quantization) {
        continue;
      }
      if (auto values = ToFloat32(originals_[id]); values.ok()) {
        id = AddTensor(graph_, *std::move(values));
      }
    }
    if (IsCast(op)) op.code = OpCode::CAST;
    graph_.operators.push_back(std::move(op));
  }

  Subgraph& graph_;
  std::vector<std::optional<UniformType>>& rounding_;
  std::vector<Tensor> originals_;
};

}  // namespace

Simulation::Simulation(const Program& program, int subgraph)
    : original_(&program), subgraph_(subgraph) {
  Model model = program.model();
  Subgraph& graph = model.subgraphs[subgraph];
  rounding_.resize(graph.tensors.size());
  if (!Floater(graph, rounding_).Run()) return;
  rounding_.resize(graph.tensors.size());
  // Its operators are float, so plain loops would only be slower.
  own_.emplace(std::move(model), Device::kCpu, program.runtime());
}

absl::StatusOr<Values> Simulator::Load(
    const std::vector<Tensor>& inputs) const {
  const Subgraph& graph = simulation_.graph();
  Values values(graph.tensors.size());
  for (TensorId id = 0; id < std::ssize(values); ++id) {
    if (graph.tensors[id].is_dense_constant()) {
      values[id] = Array::Of(graph.tensors[id]);
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& port = graph.tensors[graph.inputs[i]];
    QCAST_ASSIGN_OR_RETURN(const Tensor input,
                           port.is_float() ? ToFloat32(inputs[i]) : inputs[i]);
    if (input.type != port.type || port.is_variable) {
      return Unsupported("qcast cannot simulate input '", port.name, "'");
    }
    values[graph.inputs[i]] = Array::Of(input);
  }
  return values;
}

absl::Status Simulator::Compute(int index, Values& values) {
  const Subgraph& graph = simulation_.graph();
  const Operator& op = graph.operators[index];
  if (op.code == OpCode::CAST && graph.tensors[op.inputs[0]].is_float() &&
      graph.tensors[op.outputs[0]].is_float() &&
      values[op.inputs[0]].has_value()) {
    values[op.outputs[0]] = values[op.inputs[0]];
    return absl::OkStatus();
  }
  return executor_.RunOperator(simulation_.subgraph(), index, values);
}

void Simulator::Round(const std::vector<TensorId>& ids, Values& values) const {
  for (const TensorId id : ids) {
    if (const auto& type = simulation_.rounding(id))
      values[id] = Rounded(values[id], *type);
  }
}

absl::Status Simulator::RunAll(Values& values) {
  ResetState();
  for (int index = 0; index < std::ssize(simulation_.graph().operators);
       ++index) {
    QCAST_RETURN_IF_ERROR(Compute(index, values));
    Round(index, values);
  }
  return absl::OkStatus();
}

Array Rounded(const Array& values, const UniformType& type) {
  Array result = Array::Allocate(values.shape, values.data.size());
  const size_t size = values.floats().size();
  // With one scale, a piece's codes can stay in the cache.
  const bool has_one_scale = !type.axis() && type.block_size() == 0;
  const size_t step = has_one_scale ? 4096 : size;
  Block codes;
  void* memory = codes.Reserve(step * ((type.storage().bits() + 7) / 8));
  Shape shape = values.shape;
  for (size_t start = 0; start < size; start += step) {
    if (has_one_scale) shape = {static_cast<int>(std::min(step, size - start))};
    QuantizeDense(values.as<float>() + start, shape, type, memory);
    DequantizeDense(memory, shape, type, result.as<float>() + start);
  }
  return result;
}

}  // namespace qcast
