#include "targets/obstacles.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "ir/runnable.h"
#include "targets/limits.h"

namespace qcast {
namespace {

using Tensors = std::vector<const Tensor*>;

// The operands that hold real values, less the biases.
struct Operands {
  Tensors activations;
  Tensors weights;
};

Operands SortOperands(const Subgraph& graph, const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  Operands operands;
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    if (op.inputs[i] == kNoTensor) continue;
    const Tensor& tensor = graph.tensors[op.inputs[i]];
    const bool is_stored =
        tensor.is_constant() &&
        (op.code == OpCode::DEQUANTIZE ||
         (description == nullptr && op.code != OpCode::DENSIFY));
    const Role role = is_stored                ? Role::kWeights
                      : description != nullptr ? description->role(i)
                                               : Role::kData;
    if (role == Role::kData) operands.activations.push_back(&tensor);
    if (role == Role::kWeights) operands.weights.push_back(&tensor);
  }
  for (const TensorId id : op.outputs) {
    operands.activations.push_back(&graph.tensors[id]);
  }
  return operands;
}

std::set<Form> FormsOf(const Operator& op, const Operands& operands) {
  std::set<Form> forms;
  for (const Tensor* tensor : operands.activations) {
    if (tensor->is_float()) forms.insert(Form::kFloat);
    if (tensor->type == ElementType::FLOAT16) forms.insert(Form::kFloat16);
    if (tensor->quantization && BitWidth(tensor->type) <= 16) {
      forms.insert(FormOf(tensor->quantization->storage()));
    }
  }
  const bool dequantizes = op.code == OpCode::DEQUANTIZE;
  for (const Tensor* weights : operands.weights) {
    const int bits = BitWidth(weights->type);
    if (dequantizes) {
      forms = {weights->type == ElementType::FLOAT16 ? Form::kFloat16
                                                     : Form::kWeightOnly};
    } else if (bits <= 8 && StorageOf(weights->type) &&
               (weights->quantization || FindDescription(op.code) != nullptr) &&
               forms.erase(Form::kFloat) > 0) {
      forms.insert(Form::kHybrid);
    }
    if (bits > 0 && bits < 8) forms.insert(Form::kInt4);
  }
  if (forms.empty()) forms.insert(Form::kPlain);
  return forms;
}

std::string FormObstacle(const std::set<Form>& forms,
                         const OperatorRule& rule) {
  for (const Form form : forms) {
    if (rule.forms.contains(form) || rule.faulty_forms.contains(form)) continue;
    return absl::StrCat(
        "it has no ", ToString(form), " form there, only ",
        absl::StrJoin(rule.forms, ", ", [](std::string* out, Form other) {
          *out += ToString(other);
        }));
  }
  return "";
}

bool IsPerAxis(const Tensor* tensor) {
  return tensor->quantization && tensor->quantization->scales().size() > 1;
}

std::string GranularityObstacle(const Operator& op, const Operands& operands,
                                Form form, const Target& target) {
  if (std::ranges::none_of(operands.weights, IsPerAxis)) return "";
  if (!target.Find(op.code)->per_axis) {
    return "its weights have a scale for each channel, and may have only one";
  }
  const bool is_too_old = op.code == OpCode::FULLY_CONNECTED &&
                          target.Allows(op.code, form) &&
                          !target.AllowsPerAxis(op.code, form);
  return is_too_old ? "its weights have a scale for each channel, which a "
                      "runtime of that version misreads"
                    : "";
}

std::string ScaleObstacle(const Operator& op, const Operands& operands,
                          ScaleRules rules) {
  // The zero point that a kernel dictates cannot be helped. A cast then takes
  // the values to a symmetric type.
  const OpDescription* description = FindDescription(op.code);
  const Tensor* excused = nullptr;
  if (!operands.activations.empty() && description != nullptr) {
    if (description->scale_rule == ScaleRule::kFixed) {
      excused = operands.activations.back();
    }
    if (IsCast(op)) excused = operands.activations.front();
  }
  const bool symmetric = rules.symmetric;
  for (const Tensors* tensors : {&operands.activations, &operands.weights}) {
    for (const Tensor* tensor : *tensors) {
      if (!tensor->quantization || BitWidth(tensor->type) > 16) continue;
      rules.symmetric = symmetric && tensor != excused;
      const absl::Status status = rules.Check(*tensor->quantization);
      if (!status.ok()) {
        return absl::StrCat("tensor '", tensor->name, "': ", status.message());
      }
    }
  }
  return "";
}

// Such a target never works a shape out, and computes garbage from a wrong one.
std::string ShapeObstacle(const Subgraph& graph, const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr || op.outputs.empty()) return "";
  const Tensor& output = graph.tensors[op.outputs[0]];
  absl::StatusOr<std::vector<Shape>> shapes = OutputShapes(graph, op);
  if (!shapes.ok() && description->keeps_order && op.input(0) != kNoTensor) {
    shapes = std::vector<Shape>{graph.tensors[op.inputs[0]].shape};
  }
  if (!shapes.ok()) {
    const bool is_computed = std::ranges::any_of(
        InputsWithRole(op, Role::kParameter),
        [&](TensorId id) { return !graph.tensors[id].is_constant(); });
    return is_computed && !IsStatic(output)
               ? "the shape of its result is known only at run time"
               : "";
  }
  if (NumElements(shapes->front()) == output.num_elements()) return "";
  return absl::StrCat("its result is declared as ", ToString(output.shape),
                      ", and has ", NumElements(shapes->front()),
                      " values at run time");
}

// What Micro lacks, whatever a profile says.
std::string MicroObstacle(const Model& model, const Subgraph& graph,
                          const Operator& op) {
  if (op.code == OpCode::QUANTIZE) {
    const std::set<Form> forms = FormsOf(op, SortOperands(graph, op));
    if (forms.contains(Form::kUInt8) && !forms.contains(Form::kInt8)) {
      return "it converts uint8 only to and from int8; use --io int8";
    }
  }
  for (const TensorId id : op.inputs) {
    if (id == kNoTensor || !graph.tensors[id].is_constant()) continue;
    if (graph.tensors[id].is_sparse) return "a constant of it is sparse";
    if (model.uses_offset_buffers) {
      return "its constants follow the flatbuffer, where Micro does not look";
    }
  }
  return "";
}

// For an operator that the target takes. Empty if it also gets it right.
std::string Fault(const Subgraph& graph, const Operator& op,
                  const Target& target) {
  const OperatorRule* rule = target.Find(op.code);
  if (rule == nullptr) return "";
  for (const Form form : FormsOf(op, SortOperands(graph, op))) {
    if (rule->faulty_forms.contains(form)) {
      return absl::StrCat("its ", ToString(form), " form is unreliable there");
    }
  }
  return BrokenLimit(graph, op, rule->faults);
}

// Empty if the target itself takes the operator.
std::string Reason(const Subgraph& graph, const Operator& op,
                   const Target& target) {
  if (IsCustom(op.code)) {
    return target.custom_operators.contains(op.custom_code)
               ? ""
               : "it is a custom operator that has no kernel there";
  }
  const OperatorRule* rule = target.Find(op.code);
  if (rule == nullptr || rule->forms.empty()) return "it has no kernel there";
  const Operands operands = SortOperands(graph, op);
  const std::set<Form> forms = FormsOf(op, operands);
  std::string reason = FormObstacle(forms, *rule);
  if (reason.empty() && op.version > rule->max_version) {
    reason = absl::StrCat("it needs version ", op.version,
                          ", and the highest there is ", rule->max_version);
  }
  if (reason.empty() && !rule->faults.contains(Limit::kOneScale)) {
    reason = GranularityObstacle(op, operands, *forms.begin(), target);
  }
  if (reason.empty()) reason = ScaleObstacle(op, operands, target.scales);
  if (reason.empty()) reason = BrokenLimit(graph, op, rule->limits);
  return reason.empty() && target.NeedsFixedShapes() ? ShapeObstacle(graph, op)
                                                     : reason;
}

}  // namespace

const char* ToString(Obstacle::Outcome outcome) {
  constexpr const char* kNames[] = {"fails", "fallback", "needs-kernel"};
  return kNames[static_cast<int>(outcome)];
}

std::optional<Obstacle> FindObstacle(const Model& model, const Subgraph& graph,
                                     const Operator& op, const Target& target) {
  using enum Obstacle::Outcome;
  std::string reason = BrokenLimit(graph, op, target.faults);
  if (!reason.empty()) return Obstacle{kFails, reason};
  reason = Reason(graph, op, target);
  // A chip's compiler writes the file anew.
  if (reason.empty() && target.runtime == Runtime::kMicro &&
      target.fallback == nullptr) {
    reason = MicroObstacle(model, graph, op);
  }
  if (reason.empty()) {
    reason = Fault(graph, op, target);
    if (reason.empty()) return std::nullopt;
    return Obstacle{kFails, reason, /*is_fault=*/true};
  }
  if (target.fallback == nullptr) {
    return Obstacle{IsCustom(op.code) ? kNeedsKernel : kFails, reason};
  }
  std::optional<Obstacle> next =
      FindObstacle(model, graph, op, *target.fallback);
  if (!next) return Obstacle{kFallsBack, reason};
  next->reason = next->reason == reason
                     ? absl::StrCat(reason, ", nor on ", target.fallback->name)
                     : absl::StrCat(reason, "; and on ", target.fallback->name,
                                    ", ", next->reason);
  return next;
}

Form FormOf(const Subgraph& graph, const Operator& op) {
  const std::set<Form> forms = FormsOf(op, SortOperands(graph, op));
  for (const Form form : {Form::kInt16, Form::kInt8, Form::kUInt8}) {
    if (forms.contains(form)) return form;
  }
  return *forms.begin();
}

}  // namespace qcast
