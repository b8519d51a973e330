#include "pipeline/recipe_file.h"

#include <algorithm>
#include <filesystem>

#include "base/json.h"
#include "base/text.h"
#include "pipeline/option_names.h"
#include "pipeline/steps.h"
#include "rewrite/recipe/recipe.h"
#include "targets/profile.h"
#include "targets/runtime_version.h"

namespace qcast {
namespace {

namespace fs = std::filesystem;
using json::Field;
using json::Into;
using json::Json;
using json::Reader;

constexpr const char* kFormat = "qcast-recipe";
constexpr int kVersion = 1;

ValueNames<Level> LevelNames() {
  return {{"blocks", Level::kNone},
          {"int8-weights", Level::kInt8Weights},
          {"int16", Level::kInt16},
          {"float-arithmetic", Level::kFloatMath},
          {"float", Level::kFloat}};
}

template <typename T>
Reader Named(T& value, const ValueNames<T>& names) {
  return Into(value, json::Choices<T>(names.begin(), names.end()));
}

template <typename T>
std::string NameOf(const T& value, const ValueNames<T>& names) {
  return std::ranges::find(names, value, &std::pair<std::string, T>::second)
      ->first;
}

// An option as a recipe holds it.
struct Entry {
  Reader read;
  Json value;  // Null where the option is not set.
};

template <typename T>
Entry ChoiceEntry(T& value, const ValueNames<T>& names) {
  return {Named(value, names), NameOf(value, names)};
}

Entry Amount(std::optional<double>& value) {
  return {[&](const Field& field) { return field.ReadNumber(value.emplace()); },
          value ? Json(*value) : Json()};
}

template <typename T>
Entry CountEntry(T& value) {
  return {Into(value), value != 0 ? Json(value) : Json()};
}

absl::Status ReadValue(const Field& list, Range& range) {
  std::vector<double> ends;
  QCAST_RETURN_IF_ERROR(list.ReadList(
      ends,
      [](const Field& field, double& end) { return field.ReadNumber(end); }));
  if (ends.size() != 2) return list.Error("must hold two numbers");
  range = {static_cast<float>(ends[0]), static_cast<float>(ends[1])};
  return absl::OkStatus();
}

absl::Status ReadValue(const Field& list, Shape& shape) {
  return list.ReadList(
      shape, [](const Field& field, int& size) { return field.Read(size); });
}

Json ValueOf(const Range& range) { return {range.min, range.max}; }
Json ValueOf(const Shape& shape) { return shape; }

template <typename T>
Entry ByInput(std::vector<ForInput<T>>& values) {
  Entry entry = {[&](const Field& object) {
    return object.ForEachMember(
        [&](const std::string& name, const Field& field) {
          return ReadValue(field, values.emplace_back(ForInput<T>{name}).value);
        });
  }};
  for (const auto& [input, value] : values) entry.value[input] = ValueOf(value);
  return entry;
}

// A target that has no name here comes with --target, as it did when saved.
absl::Status ReadTarget(const Field& field, QuantizeOptions& options) {
  std::string name;
  QCAST_RETURN_IF_ERROR(field.Read(name));
  if (!IsBuiltInTarget(name)) {
    return field.Error("is '", name, "'. Give its profile with --target");
  }
  QCAST_ASSIGN_OR_RETURN(Target target, LoadTarget(name));
  const std::string version = options.graph.target.runtime_version;
  options.graph.target = std::move(target);
  return version.empty() ? absl::OkStatus()
                         : CapVersions(version, options.graph.target);
}

Entry RuntimeVersion(Target& target) {
  return {
      [&](const Field& field) {
        std::string version;
        QCAST_RETURN_IF_ERROR(field.Read(version));
        return CapVersions(version, target);
      },
      target.runtime_version.empty() ? Json() : Json(target.runtime_version)};
}

// Those that a recipe's rules decide instead.
json::Choices<Entry> PrecisionEntries(QuantizeOptions& options) {
  return {{"mode",
           {Named(options.mode, ModeNames()),
            options.mode ? Json(NameOf(options.mode, ModeNames())) : Json()}},
          {"weights", ChoiceEntry(options.weights.bits, WeightNames())},
          {"block", CountEntry(options.weights.block)},
          {"granularity",
           ChoiceEntry(options.weights.granularity, GranularityNames())},
          {"activations",
           ChoiceEntry(options.graph.activations, ActivationNames())}};
}

json::Choices<Entry> Entries(QuantizeOptions& options) {
  json::Choices<Entry> entries = PrecisionEntries(options);
  entries.insert({
      {"io",
       {[&](const Field& field) {
          options.float_io = field.value() == "float";
          return Named(options.io, IoNames())(field);
        },
        options.io || options.float_io ? Json(NameOf(options.io, IoNames()))
                                       : Json()}},
      {"strict", {Into(options.strict), options.strict}},
      {"keep_float",
       {[&](const Field& list) {
          return list.ReadList(options.keep_float,
                               [](const Field& field, std::string& pattern) {
                                 return field.Read(pattern);
                               });
        },
        options.keep_float}},
      {"effort", ChoiceEntry(options.effort, EffortNames())},
      {"estimator", ChoiceEntry(options.estimator, EstimatorNames())},
      {"input_ranges", ByInput(options.input_ranges)},
      {"output_ranges", ByInput(options.output_ranges)},
      {"input_shapes", ByInput(options.graph.input_shapes)},
      {"target",
       {[&](const Field& field) { return ReadTarget(field, options); },
        options.graph.target.name}},
      {"runtime_version", RuntimeVersion(options.graph.target)},
      {"max_ram", Amount(options.max_ram)},
      {"min_sqnr", Amount(options.min_sqnr)},
      {"max_drop", Amount(options.max_drop)},
      {"max_size", Amount(options.max_size)},
  });
  return entries;
}

absl::Status ReadOptions(const Field& object, JobSettings& settings) {
  QuantizeOptions plain;
  const json::Choices<Entry> defaults = Entries(plain);
  json::Choices<Reader> readers;
  for (const auto& [key, entry] : Entries(settings.options)) {
    const bool is_given = entry.value != defaults.at(key).value ||
                          settings.options.given.contains(key);
    readers[key] = is_given ? json::Skip : entry.read;
    // What a search found holds only for the options that it had.
    if (is_given &&
        (!object.value().contains(key) || object.value()[key] != entry.value)) {
      settings.overrides.reset();
    }
  }
  return ReadObject(object, readers);
}

absl::Status ReadRaises(const Field& list, JobSettings& settings) {
  settings.overrides.emplace();
  return list.ForEachElement([&](const Field& object) {
    int64_t subgraph = 0;
    std::string name;
    PrecisionOverride raise = {.reason = "the recipe"};
    QCAST_RETURN_IF_ERROR(object.Require({"result", "to"}));
    QCAST_RETURN_IF_ERROR(
        ReadObject(object, {{"subgraph", Into(subgraph)},
                            {"result", Into(name)},
                            {"to", Named(raise.level, LevelNames())},
                            {"block", Into(raise.block)},
                            {"reason", Into(raise.reason)}}));
    if (raise.block % WeightFormat::kLeastBlock != 0)
      return object["block"].Error("must be a multiple of ",
                                   WeightFormat::kLeastBlock);
    (*settings.overrides)[{
        static_cast<int>(std::clamp<int64_t>(subgraph, -1, INT32_MAX)), name}] =
        raise;
    return absl::OkStatus();
  });
}

// Sums the rules up in the options, for the steps that do not look at
// operators.
absl::Status ReadRules(const Field& list, JobSettings& settings) {
  QuantizeOptions& options = settings.options;
  QuantizeOptions plain;
  for (const auto& [key, entry] : PrecisionEntries(options)) {
    if (entry.value == PrecisionEntries(plain)[key].value) continue;
    return UsageError("--", key,
                      " does not go with a recipe that has rules of its own");
  }
  QCAST_ASSIGN_OR_RETURN(Recipe recipe, Recipe::Read(list));
  settings.rules = std::make_shared<const Recipe>(std::move(recipe));
  std::vector<const Rule*> of_int8;
  for (const Rule& rule : settings.rules->rules()) {
    if (!rule.treatment) continue;
    const Treatment& treatment = *rule.treatment;
    options.mode =
        std::min(options.mode.value_or(treatment.mode), treatment.mode);
    options.weights.bits =
        std::min(options.weights.bits, treatment.weights.bits);
    if (treatment.mode == Mode::kStatic && treatment.activations.bits() == 8) {
      of_int8.push_back(&rule);
    }
  }
  options.mode = options.mode.value_or(Mode::kWeightOnly);
  if (!of_int8.empty()) {
    options.graph.target.scales.symmetric |=
        std::ranges::all_of(of_int8, &Rule::has_symmetric_activations);
  } else if (options.mode == Mode::kStatic) {
    options.graph.activations = StorageType::Int16();
  }
  return absl::OkStatus();
}

absl::Status ReadSaved(const Field& root, JobSettings& settings) {
  if (root.value()["format"] != kFormat) {
    return root["format"].Error("must be \"", kFormat, "\"");
  }
  QCAST_RETURN_IF_ERROR(json::CheckVersion(root, "recipe", kVersion));
  QCAST_RETURN_IF_ERROR(ReadObject(root, {{"format", json::Skip},
                                          {"version", json::Skip},
                                          {"options", json::Skip},
                                          {"rules", json::Skip},
                                          {"raised", [&](const Field& list) {
                                             return ReadRaises(list, settings);
                                           }}}));
  if (root.value().contains("options")) {
    QCAST_RETURN_IF_ERROR(ReadOptions(root["options"], settings));
  }
  return root.value().contains("rules") ? ReadRules(root["rules"], settings)
                                        : absl::OkStatus();
}

// A path as given, then beside the file that names it, then a name.
absl::StatusOr<Json> Open(const std::string& name, const fs::path& folder,
                          const Contents& contents = {}) {
  for (const InputFile& input :
       {InputFile(name, contents), InputFile(folder / name)}) {
    if (!input.exists()) continue;
    QCAST_ASSIGN_OR_RETURN(const Buffer file, ReadText(input));
    return At(json::Parse(file.view()), input.path);
  }
  const std::optional<std::string> text = NamedRecipe(name);
  QCAST_REQUIRE(text, "the recipe '", name,
                "' is neither a file nor a name such as dynamic_wi8_afp32");
  return json::Parse(*text);
}

bool IsForOneModel(const Json& value) {
  return !value.is_object() || value.contains("format");
}

absl::Status ReadSettings(const Field& field, JobSettings& settings) {
  if (field.value().is_array()) return ReadRules(field, settings);
  if (field.value().contains("format")) return ReadSaved(field, settings);
  return field.Error("must be a list of rules, or what --save-recipe writes");
}

Json Encode(JobSettings settings) {
  Json root = {{"format", kFormat}, {"version", kVersion}};
  const json::Choices<Entry> precisions = PrecisionEntries(settings.options);
  for (const auto& [key, entry] : Entries(settings.options)) {
    if (entry.value.is_null() || (settings.rules && precisions.contains(key))) {
      continue;
    }
    root["options"][key] = entry.value;
  }
  if (settings.rules) root["rules"] = Json::parse(settings.rules->json());
  if (!settings.overrides) return root;
  root["raised"] = Json::array();
  for (const auto& [key, raise] : *settings.overrides) {
    root["raised"].push_back({{"subgraph", key.subgraph},
                              {"result", key.name},
                              {"to", NameOf(raise.level, LevelNames())},
                              {"reason", raise.reason}});
    if (raise.block > 0) root["raised"].back()["block"] = raise.block;
  }
  return root;
}

}  // namespace

absl::StatusOr<std::map<std::string, JobSettings>> LoadJobSettings(
    const QuantizeOptions& options) {
  const std::string& path = options.recipe;
  std::map<std::string, JobSettings> settings;
  if (path.empty()) {
    settings[kDefaultSection] = {options};
    return settings;
  }
  QCAST_ASSIGN_OR_RETURN(const Json root, Open(path, "", options.contents));
  const auto read = [&](const std::string& section, const Field& field) {
    JobSettings& own = settings[section] = {options};
    if (!field.value().is_string()) return ReadSettings(field, own);
    const std::string name = field.value();
    QCAST_ASSIGN_OR_RETURN(const Json named,
                           Open(name, fs::path(path).parent_path()));
    return At(ReadSettings({named, "recipe"}, own), name);
  };
  QCAST_RETURN_IF_ERROR(At(IsForOneModel(root)
                               ? read(kDefaultSection, {root, "recipe"})
                               : Field(root, "").ForEachMember(read),
                           path));
  return settings;
}

std::vector<std::string> RecipeFiles(const std::string& recipe) {
  std::vector<std::string> paths = {recipe};
  const absl::StatusOr<Json> root = Open(recipe, "");
  if (!root.ok() || IsForOneModel(*root)) return paths;
  for (const Json& section : *root) {
    if (!section.is_string()) continue;
    const std::string name = section;
    paths.insert(paths.end(), {name, fs::path(recipe).parent_path() / name});
  }
  return paths;
}

std::string EncodeJobSettings(
    const std::map<std::string, JobSettings>& settings) {
  Json root = Json::object();
  for (const auto& [section, own] : settings) root[section] = Encode(own);
  if (settings.size() == 1 && settings.contains(kDefaultSection)) {
    root = Json(root[kDefaultSection]);
  }
  return root.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace qcast
