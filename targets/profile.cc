#include "targets/profile.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/text.h"
#include "targets/limits.h"

namespace qcast {
namespace {

using json::Choices;
using json::Field;
using json::Into;
using json::Json;
using json::Names;
using json::Reader;

constexpr const char* kFormat = "qcast-target";
constexpr int kVersion = 1;

Choices<std::string_view> BuiltInProfiles() {
  return {
#include <functional>

#include "target_profiles.inc"
  };
}

absl::Status ReadForm(const Field& field, Form& form) {
  Choices<Form> forms;
  for (int i = 0; i < kForms; ++i) forms[ToString(Form{i})] = Form{i};
  return field.Read(form, forms);
}

absl::Status ReadLimits(const Field& object, Limits& limits) {
  Choices<Reader> readers;
  for (const LimitDescription& description : AllLimits()) {
    readers[description.name] = [&](const Field& field) {
      int bound = 1;
      bool is_set = true;
      QCAST_RETURN_IF_ERROR(description.has_number() ? field.Read(bound)
                                                     : field.Read(is_set));
      limits[description.limit] = bound;
      if (!is_set) limits.erase(description.limit);
      return absl::OkStatus();
    };
  }
  return ReadObject(object, readers);
}

// The keys that an operator may have, and a profile for all its operators.
Choices<Reader> SharedReaders(OperatorRule& rule) {
  return {
      {"granularity", Into(rule.per_axis, {{"axis", true}, {"tensor", false}})},
      {"limits",
       [&](const Field& field) { return ReadLimits(field, rule.limits); }}};
}

absl::Status ReadRule(const Field& object, OperatorRule& rule) {
  Choices<Reader> readers = SharedReaders(rule);
  readers["max_version"] = Into(rule.max_version);
  readers["forms"] = [&](const Field& field) {
    return field.ReadList(rule.forms, ReadForm);
  };
  readers["faulty_forms"] = [&](const Field& field) {
    return field.ReadList(rule.faulty_forms, ReadForm);
  };
  readers["faults"] = [&](const Field& field) {
    return ReadLimits(field, rule.faults);
  };
  return ReadObject(object, readers);
}

absl::Status ReadTimings(const Field& object, Timings& timings) {
  Choices<Reader> readers;
  for (int i = 0; i < kForms; ++i) {
    readers[ToString(Form{i})] = [&, i](const Field& field) {
      Timing& timing = timings[Form{i}];
      return ReadObject(field, {{"call", Into(timing.call)},
                                {"read", Into(timing.read)},
                                {"write", Into(timing.write)},
                                {"mac", Into(timing.mac)},
                                {"window", Into(timing.window)},
                                {"weight", Into(timing.weight)},
                                {"tile", Into(timing.tile)},
                                {"declined", Into(timing.is_declined)}});
    };
  }
  return ReadObject(object, readers);
}

// `read` gets no code for "*", which stands for all other operators.
absl::Status ForEachOperator(
    const Field& object,
    const std::function<absl::Status(std::optional<OpCode>, const Field&)>&
        read) {
  return object.ForEachMember([&](const std::string& name, const Field& field) {
    const std::optional<OpCode> code = FindBuiltin(name);
    if (!code && name != "*") {
      return field.Error(
          "is no builtin operator. Spell it as `quantize inspect` does, or "
          "list it under 'custom_operators'");
    }
    return read(code, field);
  });
}

absl::Status ReadOperators(const Field& object, const OperatorRule& defaults,
                           Target& target) {
  return ForEachOperator(object, [&](auto code, const Field& field) {
    return ReadRule(field, code ? (target.operators[*code] = defaults)
                                : target.other_operators.emplace(defaults));
  });
}

absl::Status ReadTimes(const Field& object, Target& target) {
  return ForEachOperator(object, [&](auto code, const Field& field) {
    return ReadTimings(field, code ? target.times[*code] : target.other_times);
  });
}

// A target that another one names has no companion, which might name it back.
absl::StatusOr<Target> Parse(std::string_view text, bool is_named);

absl::Status ReadNamed(const Field& field,
                       std::shared_ptr<const Target>& target) {
  std::string_view text;
  QCAST_RETURN_IF_ERROR(field.Read(text, BuiltInProfiles()));
  QCAST_ASSIGN_OR_RETURN(Target named, Parse(text, /*is_named=*/true));
  target = std::make_shared<const Target>(std::move(named));
  return absl::OkStatus();
}

absl::Status CheckHeading(const Json& json) {
  QCAST_REQUIRE(json.contains("format") && json["format"] == kFormat,
                "it is no target profile: 'format' must be \"", kFormat,
                "\". `quantize target micro` prints one to start from");
  const Field root(json, "");
  QCAST_RETURN_IF_ERROR(json::CheckVersion(root, "profile", kVersion));
  return root.Require({"name", "operators"});
}

absl::StatusOr<Target> Parse(std::string_view text, bool is_named) {
  QCAST_ASSIGN_OR_RETURN(const Json json, json::Parse(text));
  QCAST_RETURN_IF_ERROR(CheckHeading(json));
  Target target;
  OperatorRule defaults;
  std::string description;
  Choices<Reader> readers = SharedReaders(defaults);
  readers.insert({
      {"format", json::Skip},
      {"version", json::Skip},
      {"operators", json::Skip},
      {"name", Into(target.name)},
      {"description", Into(description)},
      {"runtime", Into(target.runtime, {{"litert", Runtime::kLiteRt},
                                        {"micro", Runtime::kMicro}})},
      {"io", Into(target.io, {{"float", std::nullopt},
                              {"int8", StorageType::Int8()},
                              {"uint8", StorageType::UInt8()},
                              {"int16", StorageType::Int16()}})},
      {"symmetric_activations", Into(target.scales.symmetric)},
      {"power_of_two_scales", Into(target.scales.power_of_two)},
      {"min_scale", Into(target.scales.min_scale)},
      {"max_scale", Into(target.scales.max_scale)},
      {"times", [&](const Field& field) { return ReadTimes(field, target); }},
      {"fuses_tables", Into(target.fuses_tables)},
      {"fallback",
       [&](const Field& field) { return ReadNamed(field, target.fallback); }},
      {"companion",
       [&](const Field& field) {
         return is_named ? absl::OkStatus()
                         : ReadNamed(field, target.companion);
       }},
      {"faults",
       [&](const Field& field) { return ReadLimits(field, target.faults); }},
      {"fixed_shapes", Into(target.fixes_shapes)},
      {"partitions", Into(target.partitioning,
                          {{"reordered", Partitioning::kReordered},
                           {"largest", Partitioning::kLargest},
                           {"first", Partitioning::kFirst},
                           {"consecutive", Partitioning::kConsecutive}})},
      {"custom_operators",
       [&](const Field& list) {
         return list.ReadList(target.custom_operators,
                              [](const Field& field, std::string& name) {
                                return field.Read(name);
                              });
       }},
  });
  QCAST_RETURN_IF_ERROR(ReadObject(Field(json, ""), readers));
  QCAST_REQUIRE(target.scales.min_scale <= target.scales.max_scale,
                "'min_scale' is above 'max_scale'");
  QCAST_RETURN_IF_ERROR(
      ReadOperators(Field(json["operators"], "operators"), defaults, target));
  return target;
}

}  // namespace

absl::StatusOr<Target> ParseProfile(std::string_view text) {
  return Parse(text, /*is_named=*/false);
}

bool IsBuiltInTarget(const std::string& name) {
  return BuiltInProfiles().contains(name);
}

absl::StatusOr<std::string> ReadProfile(const InputFile& file) {
  const Choices<std::string_view> built_in = BuiltInProfiles();
  if (built_in.contains(file.path)) return std::string(built_in.at(file.path));
  if (!file.exists())
    return UsageError("the target '", file.path,
                      "' is neither a file nor one of ", Names(built_in));
  QCAST_ASSIGN_OR_RETURN(const Buffer text, ReadText(file));
  return std::string(text.view());
}

absl::StatusOr<Target> LoadTarget(const InputFile& file) {
  QCAST_ASSIGN_OR_RETURN(const std::string text, ReadProfile(file));
  return At(ParseProfile(text), file.path);
}

const Target& DefaultTarget() {
  static const auto* const target = new Target(LoadTarget("litert").value());
  return *target;
}

}  // namespace qcast
