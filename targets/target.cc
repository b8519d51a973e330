#include "targets/target.h"

#include <algorithm>

#include "formats/tflite/versions.h"
#include "ir/op_description.h"

namespace qcast {
namespace {

bool IsCast(OpCode code) {
  return code == OpCode::QUANTIZE || code == OpCode::DEQUANTIZE;
}

bool IsStored(Form form) {
  return form == Form::kWeightOnly || form == Form::kFloat16;
}

int CastVersion(OpCode code, Form form, bool per_axis) {
  if (form == Form::kInt4) {
    return RequiredCastVersion(code, ElementType::INT4, per_axis);
  }
  const bool is_wide = form == Form::kInt16 || form == Form::kFloat16;
  const bool is_int8 = form == Form::kInt8 || form == Form::kWeightOnly;
  return RequiredCastVersion(code,
                             is_wide   ? ElementType::INT16
                             : is_int8 ? ElementType::INT8
                                       : ElementType::UINT8,
                             per_axis);
}

// The version that qcast writes for the form; zero if it has no such form.
int LeastVersion(OpCode code, Form form, bool per_axis) {
  if (IsCast(code)) return CastVersion(code, form, per_axis);
  const OpDescription* description = FindDescription(code);
  if (description == nullptr) return 1;
  const Versions& versions = description->versions;
  if (form == Form::kInt4) return versions.int4;
  if (form == Form::kHybrid) {
    return per_axis ? versions.hybrid_per_axis : versions.hybrid;
  }
  if (form != Form::kInt8 && form != Form::kInt16) return 1;
  const int version = form == Form::kInt8 ? versions.int8 : versions.int16;
  // No version marks an integer FULLY_CONNECTED with a scale for each channel,
  // and a runtime that predates it computes zeros. One that has the hybrid form
  // is new enough.
  return per_axis && code == OpCode::FULLY_CONNECTED
             ? std::max(version, versions.hybrid_per_axis)
             : version;
}

bool Takes(const Target& target, OpCode code, Form form, bool per_axis) {
  if (IsStored(form) && code != OpCode::DEQUANTIZE) {
    return target.Allows(code, Form::kFloat) &&
           Takes(target, OpCode::DEQUANTIZE, form, per_axis);
  }
  const OperatorRule* rule = target.Find(code);
  const int version = LeastVersion(code, form, per_axis);
  return rule != nullptr && rule->forms.contains(form) &&
         (rule->per_axis || !per_axis) && version > 0 &&
         version <= rule->max_version;
}

}  // namespace

const char* ToString(Form form) {
  constexpr const char* kNames[kForms] = {"float",       "int8",  "int16",
                                          "uint8",       "plain", "hybrid",
                                          "weight-only", "fp16",  "int4"};
  return kNames[static_cast<int>(form)];
}

Form FormOf(const StorageType& storage) {
  if (storage.bits() == 16) return Form::kInt16;
  return storage.is_signed() ? Form::kInt8 : Form::kUInt8;
}

bool Target::Allows(OpCode code, Form form) const {
  return Takes(*this, code, form, /*per_axis=*/false);
}

bool Target::AllowsPerAxis(OpCode code, Form form) const {
  return Takes(*this, code, form, /*per_axis=*/true);
}

bool Target::Has(Form form) const {
  return (other_operators && other_operators->forms.contains(form)) ||
         std::ranges::any_of(operators, [&](const auto& entry) {
           return !IsCast(entry.first) && entry.second.forms.contains(form);
         });
}

const Target& Target::Host(OpCode code, Form form) const {
  return fallback == nullptr || Allows(code, form) || Allows(code, Form::kFloat)
             ? *this
             : fallback->Host(code, form);
}

bool Target::Demands(OpCode code, Limit limit) const {
  const OperatorRule* rule = Find(code);
  return faults.contains(limit) ||
         (rule != nullptr &&
          (rule->limits.contains(limit) || rule->faults.contains(limit))) ||
         (fallback != nullptr && fallback->Demands(code, limit));
}

bool Target::NeedsFixedShapes() const {
  return fixes_shapes || runtime == Runtime::kMicro ||
         Demands(OpCode::CONV_2D, Limit::kStaticShapes) ||
         Demands(OpCode::FULLY_CONNECTED, Limit::kStaticShapes);
}

const OperatorRule* Target::Find(OpCode code) const {
  if (IsCustom(code) && code != OpCode::CUSTOM) {
    static const auto* const in_float =
        new OperatorRule{.forms = {Form::kFloat}};
    return custom_operators.contains(ToString(code)) ? in_float : nullptr;
  }
  const auto rule = operators.find(code);
  if (rule != operators.end()) return &rule->second;
  return other_operators ? &*other_operators : nullptr;
}

}  // namespace qcast
