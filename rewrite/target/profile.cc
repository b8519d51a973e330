#include "rewrite/target/profile.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/file.h"
#include "rewrite/target/limits.h"

namespace qcast {
namespace {

using Json = nlohmann::json;

template <typename T>
using Choices = std::map<std::string, T>;

constexpr const char* kFormat = "qcast-target";
constexpr int kVersion = 1;

Choices<std::string_view> BuiltInProfiles() {
  return {
#include "target_profiles.inc"
  };
}

template <typename T>
std::string Names(const Choices<T>& choices) {
  return absl::StrJoin(choices, ", ", [](std::string* out, const auto& choice) {
    *out += choice.first;
  });
}

// A value, and the path of keys by which errors name it.
class Field {
 public:
  Field(const Json& value, std::string path)
      : value_(value), path_(std::move(path)) {}

  template <typename... Parts>
  absl::Status Error(const Parts&... parts) const {
    return Invalid("'", path_, "' ", parts...);
  }

  // Calls take(key, field) for each member of an object.
  template <typename Take>
  absl::Status ForEachMember(const Take& take) const {
    if (!value_.is_object()) return Error("must be an object");
    for (const auto& [key, value] : value_.items()) {
      QCAST_RETURN_IF_ERROR(
          take(key, Field(value, path_.empty() ? key : path_ + "." + key)));
    }
    return absl::OkStatus();
  }

  // Adds what `read` makes of each element of a list.
  template <typename T, typename Read>
  absl::Status ReadSet(std::set<T>& values, const Read& read) const {
    if (!value_.is_array()) return Error("must be a list");
    for (size_t i = 0; i < value_.size(); ++i) {
      T value{};
      QCAST_RETURN_IF_ERROR(
          read(Field(value_[i], absl::StrCat(path_, "[", i, "]")), value));
      values.insert(value);
    }
    return absl::OkStatus();
  }

  absl::Status Read(std::string& text) const {
    if (!value_.is_string()) return Error("must be a string");
    text = value_.get<std::string>();
    return absl::OkStatus();
  }

  absl::Status Read(bool& flag) const {
    if (!value_.is_boolean()) return Error("must be true or false");
    flag = value_.get<bool>();
    return absl::OkStatus();
  }

  absl::Status Read(int& count) const {
    if (!value_.is_number_unsigned() || value_.get<uint64_t>() < 1 ||
        value_.get<uint64_t>() > std::numeric_limits<int>::max()) {
      return Error("must be a whole number from 1 to 2^31 - 1");
    }
    count = value_.get<int>();
    return absl::OkStatus();
  }

  absl::Status Read(double& scale) const {
    if (!value_.is_number() ||
        value_.get<double>() < std::numeric_limits<float>::min() ||
        value_.get<double>() > std::numeric_limits<float>::max()) {
      return Error("must be a number above zero that fits a float");
    }
    // Scales are float32, and one that is at the bound must count as within it.
    scale = value_.get<float>();
    return absl::OkStatus();
  }

  template <typename T>
  absl::Status Read(T& value, const Choices<T>& choices) const {
    const auto choice = value_.is_string()
                            ? choices.find(value_.get<std::string>())
                            : choices.end();
    if (choice == choices.end()) {
      return Error("must be one of ", Names(choices));
    }
    value = choice->second;
    return absl::OkStatus();
  }

 private:
  const Json& value_;
  std::string path_;
};

using Reader = std::function<absl::Status(const Field&)>;

template <typename T>
Reader Into(T& value) {
  return [&value](const Field& field) { return field.Read(value); };
}

template <typename T>
Reader Into(T& value, Choices<T> choices) {
  return [&value, choices = std::move(choices)](const Field& field) {
    return field.Read(value, choices);
  };
}

absl::Status ReadObject(const Field& object, const Choices<Reader>& readers) {
  return object.ForEachMember([&](const std::string& key, const Field& field) {
    const auto reader = readers.find(key);
    return reader != readers.end()
               ? reader->second(field)
               : field.Error("is not a known key. The keys here are ",
                             Names(readers));
  });
}

absl::Status ReadForm(const Field& field, Form& form) {
  Choices<Form> forms;
  for (int i = 0; i < kForms; ++i) forms[ToString(Form{i})] = Form{i};
  return field.Read(form, forms);
}

absl::Status ReadLimits(const Field& object, OperatorRule& rule) {
  Choices<Reader> readers;
  for (const LimitDescription& description : AllLimits()) {
    readers[description.name] = [&](const Field& field) {
      int bound = 1;
      bool is_set = true;
      QCAST_RETURN_IF_ERROR(description.has_number() ? field.Read(bound)
                                                     : field.Read(is_set));
      rule.limits[description.limit] = bound;
      if (!is_set) rule.limits.erase(description.limit);
      return absl::OkStatus();
    };
  }
  return ReadObject(object, readers);
}

// The keys that an operator may have, and a profile for all its operators.
Choices<Reader> SharedReaders(OperatorRule& rule) {
  return {
      {"granularity", Into(rule.per_axis, {{"axis", true}, {"tensor", false}})},
      {"limits", [&](const Field& field) { return ReadLimits(field, rule); }}};
}

absl::Status ReadRule(const Field& object, OperatorRule& rule) {
  Choices<Reader> readers = SharedReaders(rule);
  readers["max_version"] = Into(rule.max_version);
  readers["forms"] = [&](const Field& field) {
    return field.ReadSet(rule.forms, ReadForm);
  };
  return ReadObject(object, readers);
}

std::optional<OpCode> FindBuiltin(const std::string& name) {
  for (const OpCode code : schema::EnumValuesBuiltinOperator()) {
    if (name == schema::EnumNameBuiltinOperator(code)) return code;
  }
  return std::nullopt;
}

absl::Status ReadOperators(const Field& object, const OperatorRule& defaults,
                           Target& target) {
  return object.ForEachMember([&](const std::string& name, const Field& field) {
    const std::optional<OpCode> code = FindBuiltin(name);
    if (!code && name != "*") {
      return field.Error(
          "is no builtin operator. Spell it as `quantize inspect` does, or "
          "list it under 'custom_operators'");
    }
    return ReadRule(field, code ? (target.operators[*code] = defaults)
                                : target.other_operators.emplace(defaults));
  });
}

absl::Status ReadFallback(const Field& field, Target& target) {
  std::string_view text;
  QCAST_RETURN_IF_ERROR(field.Read(text, BuiltInProfiles()));
  QCAST_ASSIGN_OR_RETURN(Target fallback, ParseProfile(text));
  target.fallback = std::make_shared<const Target>(std::move(fallback));
  return absl::OkStatus();
}

absl::StatusOr<Json> ParseJson(std::string_view text) try {
  // The library would let the last of two equal keys win, silently.
  std::vector<std::set<std::string>> open_objects;
  std::optional<std::string> repeated;
  const auto watch = [&](int, Json::parse_event_t event, Json& value) {
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_objects.back().insert(value.get<std::string>()).second) {
      repeated = value.get<std::string>();
    }
    return true;
  };
  Json json = Json::parse(text, watch);
  QCAST_REQUIRE(!repeated, "the key '", *repeated, "' is given twice");
  return json;
} catch (const Json::exception& error) {
  const std::string what = error.what();
  return Invalid("it is not valid JSON:", what.substr(what.find(']') + 1));
}

// Before any other key, whose meaning depends on the version.
absl::Status CheckHeading(const Json& json) {
  QCAST_REQUIRE(json.contains("format") && json["format"] == kFormat,
                "it is no target profile: 'format' must be \"", kFormat,
                "\". `quantize target micro` prints one to start from");
  QCAST_REQUIRE(json.contains("version"), "'version' is missing");
  int version = 0;
  QCAST_RETURN_IF_ERROR(Field(json["version"], "version").Read(version));
  QCAST_REQUIRE(version <= kVersion, "the profile has version ", version,
                ", and this qcast reads up to ", kVersion,
                ". Use a newer qcast");
  for (const char* key : {"name", "operators"}) {
    QCAST_REQUIRE(json.contains(key), "'", key, "' is missing");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Target> ParseProfile(std::string_view text) {
  QCAST_ASSIGN_OR_RETURN(const Json json, ParseJson(text));
  QCAST_RETURN_IF_ERROR(CheckHeading(json));
  Target target;
  OperatorRule defaults;
  std::string description;
  const Reader elsewhere = [](const Field&) { return absl::OkStatus(); };
  Choices<Reader> readers = SharedReaders(defaults);
  readers.insert({
      {"format", elsewhere},
      {"version", elsewhere},
      {"operators", elsewhere},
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
      {"fallback",
       [&](const Field& field) { return ReadFallback(field, target); }},
      {"custom_operators",
       [&](const Field& list) {
         return list.ReadSet(target.custom_operators,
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

absl::StatusOr<std::string> ReadProfile(const std::string& name) {
  const Choices<std::string_view> built_in = BuiltInProfiles();
  if (built_in.contains(name)) return std::string(built_in.at(name));
  if (std::error_code ignored; !std::filesystem::exists(name, ignored)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the target '", name, "' is neither a file nor one of ",
                     Names(built_in)));
  }
  QCAST_ASSIGN_OR_RETURN(const Buffer file, MapFile(name));
  return std::string(file.view());
}

absl::StatusOr<Target> LoadTarget(const std::string& name) {
  QCAST_ASSIGN_OR_RETURN(const std::string text, ReadProfile(name));
  return At(ParseProfile(text), name);
}

const Target& DefaultTarget() {
  static const auto* const target = new Target(LoadTarget("litert").value());
  return *target;
}

}  // namespace qcast
