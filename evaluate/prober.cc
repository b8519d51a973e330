#include "evaluate/prober.h"

#include <algorithm>

#include "ir/channel_scales.h"
#include "ir/control_flow.h"
#include "ir/edit.h"

namespace qcast::probing {
namespace {

Segment FindSegment(const Subgraph& graph, const Uses& uses,
                    const std::vector<int>& twins, TensorId result) {
  Segment segment;
  for (std::vector<TensorId> open = {result}; !open.empty();) {
    const int producer = uses.producer(open.back());
    open.pop_back();
    if (producer == Uses::kNone || !segment.operators.insert(producer).second) {
      continue;
    }
    for (const TensorId id : graph.operators[producer].inputs) {
      if (id == kNoTensor) continue;
      if (id < std::ssize(twins) && twins[id] != Pairing::kNoTwin) {
        segment.sources.insert(twins[id]);
      } else {
        open.push_back(id);
      }
    }
  }
  return segment;
}

Array Scaled(const Array& values, const std::vector<float>& factors) {
  if (factors.empty()) return values;
  Array result = Array::Allocate(values.shape, values.data.size());
  ScaleChannels(values.floats(), factors, result.as<float>());
  return result;
}

ErrorSums Measure(const Array& expected, const Array& actual,
                  const Range& visible = Range::All()) {
  ErrorSums error;
  if (expected.data.size() == actual.data.size()) {
    error.Add(expected.floats(), actual.floats(), visible);
  }
  return error;
}

}  // namespace

Layers::Layers(const Program& reference_program,
               const Program& quantized_program, const Pairing& pairing)
    : reference(reference_program, pairing.reference_subgraph),
      quantized(quantized_program, pairing.quantized_subgraph),
      pairing(pairing),
      uses(quantized.graph()),
      has_variables(AccessesVariables(reference_program.model())),
      last_reader(quantized.graph().tensors.size(), -1) {
  for (TensorId id = 0; id < std::ssize(last_reader); ++id) {
    if (!uses.consumers(id).empty()) {
      last_reader[id] = uses.consumers(id).back();
    }
  }
  const Uses reference_uses(reference.graph());
  for (const Twin& twin : pairing.twins) Add(twin, reference_uses);
}

void Layers::Add(const Twin& twin, const Uses& reference_uses) {
  Span& layer = list.emplace_back(
      Span{FindSegment(reference.graph(), reference_uses,
                       pairing.reference_twins, twin.reference),
           FindSegment(quantized.graph(), uses, pairing.quantized_twins,
                       twin.quantized)});
  const int end = uses.producer(twin.quantized);
  layer.is_separable =
      end != Uses::kNone &&
      std::ranges::none_of(layer.quantized.operators, [&](int index) {
        const Operator& op = quantized.graph().operators[index];
        return IsVariableAccess(op) || (has_variables && IsControlFlow(op));
      });
  for (const int source : layer.reference.sources) {
    const TensorId id = pairing.twins[source].quantized;
    layer.is_separable = layer.is_separable && uses.producer(id) < end;
    last_reader[id] = std::max(last_reader[id], end);
  }
}

absl::StatusOr<Errors> Prober::OwnErrors(const Sample& sample) {
  QCAST_RETURN_IF_ERROR(Load(sample));
  Errors errors(twins_.size());
  for (size_t i = 0; i < twins_.size(); ++i) {
    const Layers::Span& layer = layers_.list[i];
    if (!layer.is_separable) continue;
    for (const int source : layer.quantized.sources) {
      actual_[twins_[source].quantized] = Exact(source);
    }
    quantized_.ResetState();
    for (const int index : layer.quantized.operators) {
      QCAST_RETURN_IF_ERROR(quantized_.Step(index, actual_));
    }
    errors[i] =
        Measure(Exact(i), actual_[twins_[i].quantized], twins_[i].visible);
  }
  return errors;
}

absl::StatusOr<std::vector<Effect>> Prober::Effects(
    const Sample& sample, const std::vector<Twins>& trials) {
  QCAST_RETURN_IF_ERROR(Load(sample));
  QCAST_RETURN_IF_ERROR(quantized_.RunAll(actual_));
  // Trials overwrite these.
  const Values expected = exact_;
  std::vector<Effect> effects;
  for (const Twins& spared : trials) {
    QCAST_ASSIGN_OR_RETURN(const Values values, RunSparing(spared));
    for (size_t i = 0; i < layers_.pairing.outputs.size(); ++i) {
      const TensorId id = layers_.reference.graph().outputs[i];
      const TensorId other =
          layers_.quantized.graph().outputs[layers_.pairing.outputs[i]];
      Effect& effect = effects.emplace_back();
      if (!layers_.reference.graph().tensors[id].is_float()) continue;
      effect.error = Measure(expected[id], actual_[other]);
      effect.shift = Measure(actual_[other], values[other]).noise;
      effect.overlap = effect.error.noise - effect.shift -
                       Measure(expected[id], values[other]).noise;
      effect.overlap_squares = effect.overlap * effect.overlap;
    }
  }
  return effects;
}

absl::Status Prober::Load(const Sample& sample) {
  std::vector<Tensor> inputs;
  for (const size_t input : layers_.pairing.inputs) {
    inputs.push_back(sample.inputs[input]);
  }
  QCAST_ASSIGN_OR_RETURN(actual_, quantized_.Load(inputs));
  QCAST_ASSIGN_OR_RETURN(exact_, reference_.Load(sample.inputs));
  return reference_.RunAll(exact_);
}

Array Prober::Exact(size_t twin) const {
  return Scaled(exact_[twins_[twin].reference], twins_[twin].factors);
}

absl::StatusOr<Array> Prober::RunInFloat(int twin, const Values& values) {
  const Layers::Span& layer = layers_.list[twin];
  if (layer.reference.operators.empty()) {
    const int cast = layers_.uses.producer(twins_[twin].quantized);
    return values[layers_.quantized.graph().operators[cast].inputs[0]];
  }
  for (const int source : layer.reference.sources) {
    exact_[twins_[source].reference] = Scaled(
        values[twins_[source].quantized], Reciprocals(twins_[source].factors));
  }
  reference_.ResetState();
  for (const int index : layer.reference.operators) {
    QCAST_RETURN_IF_ERROR(reference_.Step(index, exact_));
  }
  return Exact(twin);
}

absl::StatusOr<Values> Prober::RunSparing(const Twins& spared) {
  const std::vector<Operator>& operators = layers_.quantized.graph().operators;
  std::vector<Twins> ends(operators.size());
  for (const int twin : spared) {
    ends[layers_.uses.producer(twins_[twin].quantized)].push_back(twin);
  }
  Values values = actual_;
  std::vector<bool> is_changed(values.size());
  quantized_.ResetState();
  for (int index = 0; index < std::ssize(operators); ++index) {
    const Operator& op = operators[index];
    if (layers_.has_variables ||
        std::ranges::any_of(op.inputs, [&](TensorId id) {
          return id != kNoTensor && is_changed[id];
        })) {
      QCAST_RETURN_IF_ERROR(quantized_.Replay(index, values));
      for (const TensorId id : op.outputs) is_changed[id] = true;
    }
    for (const int twin : ends[index]) {
      const TensorId id = twins_[twin].quantized;
      QCAST_ASSIGN_OR_RETURN(values[id], RunInFloat(twin, values));
      is_changed[id] = true;
    }
    for (const TensorId id : op.inputs) {
      if (id != kNoTensor && layers_.last_reader[id] == index &&
          !layers_.uses.is_output(id)) {
        values[id] = {};
      }
    }
  }
  return values;
}

}  // namespace qcast::probing
