#include "kernels/backward/backward.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <numeric>
#include <utility>
#include <vector>

#include "base/interrupt.h"
#include "base/status.h"
#include "ir/control_flow.h"
#include "ir/geometry.h"
#include "ir/op_description.h"
#include "kernels/backward/rules.h"
#include "kernels/cpu/kernels.h"

namespace qcast {
namespace {

// About one step of int8, as a share of the values' size. That is the size of
// the errors whose effect is wanted.
constexpr float kProbeStep = 0x1p-6F;

// Arrays share their memory, so a sum is a new one.
Array Sum(const Array& a, const Array& b, float factor = 1) {
  Array sum = Array::Floats(a.shape);
  const float* left = a.as<float>();
  const float* right = b.as<float>();
  float* results = sum.as<float>();
  const int64_t count = NumElements(a.shape);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) results[i] = left[i] + factor * right[i];
  return sum;
}

void Accumulate(const Array& part, Array& total) {
  if (!part.has_value()) return;
  total =
      total.has_value() && total.shape == part.shape ? Sum(total, part) : part;
}

double Dot(const Array& a, const Array& b) {
  return std::inner_product(a.floats().begin(), a.floats().end(), b.as<float>(),
                            0.0);
}

// Zero where a fused activation has clipped.
Array BeforeClamp(const Array& gradient, const Array& results,
                  const Range& clamp) {
  if (clamp == Range::All()) return gradient;
  Array passed = Array::Floats(gradient.shape);
  const float* given = gradient.as<float>();
  const float* values = results.as<float>();
  float* kept = passed.as<float>();
  const int64_t count = NumElements(gradient.shape);
  const float low = clamp.min;
  const float high = clamp.max;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const float own = given[i];
    const float if_below = values[i] < high ? own : 0;
    kept[i] = values[i] > low ? if_below : 0;
  }
  return passed;
}

GradientRule FindRule(OpCode code) {
  for (const auto find :
       {FindProductRule, FindElementwiseRule, FindReductionRule}) {
    if (const GradientRule rule = find(code)) return rule;
  }
  return nullptr;
}

}  // namespace

Backward::Backward(const Program& program, int subgraph)
    : graph_(program.model().subgraphs[subgraph]),
      subgraph_(subgraph),
      executor_(program) {}

bool Backward::NeedsGradient(const Operator& op, int input) const {
  if (op.inputs[input] == kNoTensor) return false;
  const Tensor& tensor = graph_.tensors[op.inputs[input]];
  const OpDescription* description = FindDescription(op.code);
  return tensor.is_float() && !tensor.is_variable && !tensor.is_constant() &&
         (description == nullptr || HoldsValues(description->role(input)));
}

absl::Status Backward::Step(int index, Values& values, Values& gradients) {
  const Operator& op = graph_.operators[index];
  if (op.code == OpCode::READ_VARIABLE || op.code == OpCode::ASSIGN_VARIABLE) {
    Array& variable = variables_[*values[op.inputs[0]].as<int>()];
    if (op.code == OpCode::READ_VARIABLE) {
      Accumulate(gradients[op.outputs[0]], variable);
    } else {
      Accumulate(std::exchange(variable, {}), gradients[op.inputs[1]]);
    }
    return absl::OkStatus();
  }
  std::vector<Array> of_results;
  for (const TensorId id : op.outputs) of_results.push_back(gradients[id]);
  if (std::ranges::none_of(
          of_results, [](const Array& one) { return one.data.size() > 0; }))
    return absl::OkStatus();

  const cpu::ScopedKernelThread scope;
  std::deque<Operand> operands;
  const auto operand = [&](TensorId id) -> Operand* {
    if (id == kNoTensor) return nullptr;
    return &operands.emplace_back(Operand{.type = graph_.tensors[id].type,
                                          .shape = values[id].shape,
                                          .data = values[id].as<char>()});
  };
  Node node = {.op = &op};
  for (const TensorId id : op.inputs) node.inputs.push_back(operand(id));
  for (const TensorId id : op.outputs) node.outputs.push_back(operand(id));
  const OpDescription* description = FindDescription(op.code);
  const bool is_float = std::ranges::none_of(op.inputs, [&](TensorId id) {
    return id != kNoTensor && graph_.tensors[id].quantization;
  });
  const GradientRule rule = is_float ? FindRule(op.code) : nullptr;
  const bool moves = is_float && description != nullptr &&
                     description->scale_rule == ScaleRule::kSelects &&
                     !description->ranks_input;
  if (rule != nullptr) {
    QCAST_ASSIGN_OR_RETURN(const Range clamp, FusedClamp(op.attributes));
    of_results[0] = BeforeClamp(of_results[0], values[op.outputs[0]], clamp);
  }
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    const TensorId id = op.inputs[i];
    if (!NeedsGradient(op, i) || values[id].data.size() == 0) continue;
    QCAST_ASSIGN_OR_RETURN(const Array part,
                           rule != nullptr ? rule(node, i, of_results[0])
                           : moves ? MovementGradient(node, i, of_results)
                                   : Probe(index, id, values, gradients));
    Accumulate(part, gradients[id]);
  }
  return absl::OkStatus();
}

// The slope along a random direction has the energy of the whole gradient.
absl::StatusOr<Array> Backward::Probe(int index, TensorId input, Values& values,
                                      const Values& gradients) {
  const Operator& op = graph_.operators[index];
  const Array exact = values[input];
  const auto count = static_cast<double>(exact.floats().size());
  const double energy = Dot(exact, exact);
  const auto step = static_cast<float>(kProbeStep * std::sqrt(energy / count));
  if (!std::isnormal(step)) return Array();
  std::mt19937 random(std::bit_cast<uint32_t>(step));
  const Array direction = RandomSigns(exact.shape, 1, random);
  Values results;
  for (const TensorId id : op.outputs) results.push_back(values[id]);
  double change = 0;
  absl::Status status;
  for (const float sign : {1.0F, -1.0F}) {
    values[input] = Sum(exact, direction, sign * step);
    executor_.ResetState();
    status.Update(executor_.RunOperator(subgraph_, index, values));
    for (size_t i = 0; i < results.size(); ++i) {
      const Array moved = std::exchange(values[op.outputs[i]], results[i]);
      const Array& gradient = gradients[op.outputs[i]];
      if (gradient.has_value() && gradient.shape == moved.shape)
        change += sign * Dot(gradient, moved);
    }
  }
  values[input] = exact;
  // It may depend on variables that only the whole model sets.
  if (!status.ok())
    return EndsJob(status) ? absl::StatusOr<Array>(status) : Array();
  return Sum(Array::Zeros(exact.shape), direction,
             static_cast<float>(change / (2 * step) / std::sqrt(count)));
}

Array RandomSigns(const Shape& shape, float size, std::mt19937& random) {
  Array signs = Array::Floats(shape);
  uint32_t bits = 0;
  for (int64_t i = 0; float& sign : signs.floats()) {
    bits = i++ % 32 == 0 ? random() : bits >> 1;
    sign = size * (static_cast<float>(2 * (bits & 1)) - 1);
  }
  return signs;
}

}  // namespace qcast
