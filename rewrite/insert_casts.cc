#include <algorithm>
#include <map>

#include "ir/edit.h"
#include "ir/op_description.h"
#include "rewrite/casts.h"
#include "rewrite/chunks.h"

namespace qcast {
namespace {

class Inserter {
 public:
  explicit Inserter(Subgraph& graph) : graph_(graph) {}

  void Run(const SubgraphPlan& plan) {
    std::vector<Operator> originals = std::exchange(graph_.operators, {});
    for (size_t i = 0; i < plan.inputs.size(); ++i) {
      if (plan.inputs[i]) CastInput(graph_.inputs[i], *plan.inputs[i]);
    }
    for (size_t i = 0; i < originals.size(); ++i) {
      Rewrite(std::move(originals[i]), plan.operators[i]);
    }
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
      if (!plan.outputs[i]) continue;
      const TensorId codes = Add(QuantizedLike(
          graph_.tensors[graph_.outputs[i]], "/quantized", *plan.outputs[i]));
      Emit(OpCode::QUANTIZE, std::exchange(graph_.outputs[i], codes), codes,
           /*is_volatile=*/false);
    }
  }

 private:
  // A float tensor that lies on the grid of a type.
  struct Rounded {
    UniformType type;
    TensorId id;
  };

  TensorId Add(Tensor tensor) { return AddTensor(graph_, std::move(tensor)); }

  void Emit(OpCode code, TensorId from, TensorId to, bool is_volatile = true) {
    graph_.operators.push_back({.code = code,
                                .inputs = {from},
                                .outputs = {to},
                                .is_volatile = is_volatile});
  }

  // The codes take the tensor's name, since they take its place once fused.
  TensorId AddCodesOf(TensorId id, const UniformType& type) {
    const TensorId codes = Add(QuantizedLike(graph_.tensors[id], "", type));
    graph_.tensors[id] = ActivationLike(graph_.tensors[id], "/dequantized");
    return codes;
  }

  void CastInput(TensorId& input, const UniformType& type) {
    const TensorId real = std::exchange(input, AddCodesOf(input, type));
    Emit(OpCode::DEQUANTIZE, input, real, /*is_volatile=*/false);
  }

  // Consumers that need the same type share one pair.
  TensorId CastOperand(TensorId id, const UniformType& type) {
    std::vector<Rounded>& known = rounded_[id];
    const auto same = std::ranges::find(known, type, &Rounded::type);
    if (same != known.end()) return same->id;
    const Tensor source = graph_.tensors[id];
    const TensorId codes = Add(
        QuantizedLike(source, source.is_constant() ? "" : "/quantized", type));
    const TensorId result = Add(ActivationLike(source, "/rounded"));
    Emit(OpCode::QUANTIZE, id, codes);
    Emit(OpCode::DEQUANTIZE, codes, result);
    known.push_back({type, result});
    return result;
  }

  TensorId Halve(TensorId id) {
    if (!halved_.contains(id)) {
      halved_[id] = Add(ActivationLike(graph_.tensors[id], "/dequantized"));
      const TensorId halves = Add(ToFloat16InChunks(graph_.tensors[id]));
      Emit(OpCode::DEQUANTIZE, halves, halved_[id], /*is_volatile=*/false);
    }
    return halved_[id];
  }

  void Rewrite(Operator op, const OperatorPlan& step) {
    op.precision = step.precision;
    op.float_reason = step.reason;
    const OpDescription* description = FindDescription(op.code);
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (!step.inputs[i]) continue;
      // No cast can stand between an operator and the state that it updates.
      if (description != nullptr && description->role(i) == Role::kState) {
        graph_.tensors[op.inputs[i]].grid = step.inputs[i];
      } else {
        op.inputs[i] = CastOperand(op.inputs[i], *step.inputs[i]);
      }
    }
    for (const int i : step.float16_inputs) op.inputs[i] = Halve(op.inputs[i]);
    for (size_t i = 0; i < step.intermediates.size(); ++i) {
      graph_.tensors[op.intermediates[i]].grid = step.intermediates[i];
    }

    const size_t index = graph_.operators.size();
    graph_.operators.push_back(op);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      if (!step.outputs[i]) continue;
      const TensorId id = op.outputs[i];
      const TensorId exact = Add(ActivationLike(graph_.tensors[id], "/float"));
      const TensorId codes = AddCodesOf(id, *step.outputs[i]);
      graph_.operators[index].outputs[i] = exact;
      Emit(OpCode::QUANTIZE, exact, codes);
      Emit(OpCode::DEQUANTIZE, codes, id);
      rounded_[id].push_back({*step.outputs[i], id});
    }
  }

  Subgraph& graph_;
  std::map<TensorId, std::vector<Rounded>> rounded_;
  std::map<TensorId, TensorId> halved_;
};

}  // namespace

void InsertCasts(Subgraph& graph, const SubgraphPlan& plan) {
  Inserter(graph).Run(plan);
}

}  // namespace qcast
