#include "rewrite/recipe/recipe.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/json.h"

namespace qcast {
namespace {

constexpr size_t kLongestScope = 10'000;

bool IsAmong(const std::string& text,
             std::initializer_list<const char*> texts) {
  return std::ranges::count(texts, text) > 0;
}

std::string Scope(const Subgraph& graph, const std::vector<TensorId>& ids) {
  std::string scope;
  for (const TensorId id : ids) {
    if (id == kNoTensor || graph.tensors[id].name.empty()) continue;
    absl::StrAppend(&scope, graph.tensors[id].name, ";");
  }
  return scope.substr(0, kLongestScope);
}

bool IsMatrix(const std::string& type) {
  return IsAmong(type, {"FULLY_CONNECTED", "EMBEDDING_LOOKUP"});
}

bool HasWeights(const std::string& type) {
  return IsMatrix(type) || IsAmong(type, {"CONV_2D", "DEPTHWISE_CONV_2D",
                                          "TRANSPOSE_CONV", "BATCH_MATMUL"});
}

bool AlgorithmTakes(const std::string& algorithm, const std::string& type) {
  if (IsAmong(algorithm, {"GPTQ", "OSCAR"})) return type == "FULLY_CONNECTED";
  if (algorithm.ends_with("HADAMARD_ROTATION")) return IsMatrix(type);
  if (IsAmong(algorithm, {"MSE", "float_casting"})) {
    return HasWeights(type) && type != "BATCH_MATMUL";
  }
  return algorithm != "dequantized_weight_recovery" || IsMatrix(type) ||
         type == "CONV_2D";
}

bool PolicyTakes(const Treatment& treatment, const std::string& type) {
  const WeightFormat& weights = treatment.weights;
  const bool is_port = type == Rule::kInput || type == Rule::kOutput;
  const bool is_int8 = weights.bits == 8 && weights.block == 0;
  switch (treatment.mode) {
    case Mode::kStatic:
      if (!weights.is_symmetric || weights.block > 0) return false;
      if (!treatment.activations.is_signed()) return is_int8 && is_port;
      return is_int8 ||
             (weights.bits == 4 &&
              (is_port || IsAmong(type, {"FULLY_CONNECTED", "CONV_2D"})));
    case Mode::kDynamic:
      if (!weights.is_symmetric) return false;
      if (weights.block > 0) {
        return weights.bits == 4
                   ? IsMatrix(type)
                   : weights.bits == 2 && type == "FULLY_CONNECTED";
      }
      return is_int8 ? HasWeights(type) : IsMatrix(type) || type == "CONV_2D";
    case Mode::kWeightOnly:
      if (is_int8) return HasWeights(type);
      return weights.bits == 4 && weights.block == 0 &&
             (IsMatrix(type) || IsAmong(type, {"CONV_2D", "BATCH_MATMUL"}));
    case Mode::kFloat16:
      break;
  }
  return true;
}

using json::Field;
using json::Into;

constexpr const char* kAlgorithms[] = {"no_quantize",
                                       "min_max_uniform_quantize",
                                       "float_casting",
                                       "dequantized_weight_recovery",
                                       "OCTAV",
                                       "MSE",
                                       "GPTQ",
                                       "OSCAR",
                                       "HADAMARD_ROTATION",
                                       "DECOMPOSED_HADAMARD_ROTATION"};

struct TensorConfig {
  enum class Type { kInt, kUInt, kFloat };

  WeightFormat format;
  Type type = Type::kInt;
  int max_hadamard_size = INT_MAX;
};

absl::Status ReadTensorConfig(const Field& object, TensorConfig& config) {
  using enum TensorConfig::Type;
  constexpr int kWholeTensor = -1;
  int block = kWholeTensor;
  int64_t older_block = 0;
  QCAST_RETURN_IF_ERROR(object.Require({"num_bits"}));
  const json::Reader hadamard = [&](const Field& field) {
    return field.value().is_null() || field.value() == 0
               ? absl::OkStatus()
               : field.Read(config.max_hadamard_size);
  };
  const json::Reader parameters = [&](const Field& field) {
    return field.value().is_object()
               ? ReadObject(field, {{"max_hadamard_size", hadamard}},
                            json::Skip)
               : absl::OkStatus();
  };
  // Other keys are the parameters of other algorithms.
  QCAST_RETURN_IF_ERROR(ReadObject(
      object,
      {{"num_bits", Into(config.format.bits)},
       {"symmetric", Into(config.format.is_symmetric)},
       {"dtype",
        Into(config.type, {{"INT", kInt}, {"UINT", kUInt}, {"FLOAT", kFloat}})},
       {"block_size", Into(older_block)},
       {"max_hadamard_size", hadamard},
       {"algorithm_params", parameters},
       {"granularity", Into(block, {{"TENSORWISE", kWholeTensor},
                                    {"CHANNELWISE", 0},
                                    {"BLOCKWISE", WeightFormat::kLeastBlock},
                                    {"BLOCKWISE_32", 32},
                                    {"BLOCKWISE_64", 64},
                                    {"BLOCKWISE_128", 128},
                                    {"BLOCKWISE_256", 256}})}},
      json::Skip));
  if (older_block > 0) {
    if (!std::set<int64_t>{32, 64, 128, 256}.contains(older_block)) {
      return object["block_size"].Error("must be 32, 64, 128 or 256");
    }
    block = static_cast<int>(older_block);
  }
  config.format.block = std::max(block, 0);
  if (block == kWholeTensor) config.format.granularity = Granularity::kTensor;
  return absl::OkStatus();
}

absl::Status ReadActivations(const Field& object, Rule& rule) {
  TensorConfig config;
  QCAST_RETURN_IF_ERROR(ReadTensorConfig(object, config));
  const int bits = config.format.bits;
  const bool is_signed = config.type == TensorConfig::Type::kInt;
  if (config.type == TensorConfig::Type::kFloat ||
      (bits != 8 && (bits != 16 || !is_signed)) ||
      config.format.granularity != Granularity::kTensor) {
    return object.Error("must be TENSORWISE integers of 8 or 16 bits");
  }
  rule.treatment->activations = *StorageType::Create(bits, is_signed);
  rule.has_symmetric_activations = config.format.is_symmetric;
  return absl::OkStatus();
}

absl::Status ReadOpConfig(const Field& object, Rule& rule) {
  Treatment& treatment = rule.treatment.emplace();
  TensorConfig weights;
  bool has_activations = false;
  bool is_integer = false;
  bool dequantizes = false;
  QCAST_RETURN_IF_ERROR(object.Require({"weight_tensor_config"}));
  QCAST_RETURN_IF_ERROR(ReadObject(
      object,
      {{"weight_tensor_config",
        [&](const Field& field) { return ReadTensorConfig(field, weights); }},
       {"activation_tensor_config",
        [&](const Field& field) {
          has_activations = !field.value().is_null();
          return has_activations ? ReadActivations(field, rule)
                                 : absl::OkStatus();
        }},
       {"compute_precision",
        Into(is_integer, {{"INTEGER", true}, {"FLOAT", false}})},
       {"explicit_dequantize", Into(dequantizes)},
       {"skip_checks", Into(rule.skips_checks)},
       {"min_weight_elements", Into(treatment.min_weight_elements)}}));
  const int bits = weights.format.bits;
  if (rule.algorithm == "float_casting") {
    treatment.mode = Mode::kFloat16;
    return weights.type == TensorConfig::Type::kFloat && bits == 16 &&
                   !is_integer && !has_activations
               ? absl::OkStatus()
               : object.Error(
                     "must have FLOAT weights of 16 bits and float "
                     "activations, for float_casting");
  }
  if (weights.type != TensorConfig::Type::kInt ||
      (bits != 8 && bits != 4 && bits != 2)) {
    return object["weight_tensor_config"].Error(
        "must be INT, of 8, 4 or 2 bits");
  }
  if (!is_integer && (!dequantizes || has_activations)) {
    return object.Error(
        "computes in FLOAT, so it needs explicit_dequantize and no "
        "activation_tensor_config");
  }
  treatment.weights = weights.format;
  rule.max_hadamard_size = weights.max_hadamard_size;
  treatment.mode = !is_integer       ? Mode::kWeightOnly
                   : has_activations ? Mode::kStatic
                                     : Mode::kDynamic;
  return absl::OkStatus();
}

absl::Status ReadOperation(const Field& field, std::string& name) {
  QCAST_RETURN_IF_ERROR(field.Read(name));
  if (name == "CONV_2D_TRANSPOSE") name = "TRANSPOSE_CONV";
  return name == Rule::kAny || name == Rule::kInput || name == Rule::kOutput ||
                 FindBuiltin(name)
             ? absl::OkStatus()
             : field.Error("must be *, INPUT, OUTPUT or a builtin operator");
}

absl::StatusOr<Rule> ReadRule(const Field& object) {
  Rule rule;
  QCAST_RETURN_IF_ERROR(
      object.Require({"regex", "operation", "algorithm_key"}));
  std::string regex;
  QCAST_RETURN_IF_ERROR(object["regex"].Read(regex));
  QCAST_ASSIGN_OR_RETURN(rule.regex, Pattern::Compile(regex));
  QCAST_RETURN_IF_ERROR(ReadOperation(object["operation"], rule.operation));
  json::Choices<std::string> algorithms;
  for (const char* name : kAlgorithms) algorithms[name] = name;
  QCAST_RETURN_IF_ERROR(
      object["algorithm_key"].Read(rule.algorithm, algorithms));
  if (rule.algorithm == "no_quantize") return rule;
  QCAST_RETURN_IF_ERROR(object.Require({"op_config"}));
  QCAST_RETURN_IF_ERROR(ReadOpConfig(object["op_config"], rule));
  if (rule.operation != Rule::kAny && !rule.Supports(rule.operation)) {
    return object["op_config"].Error(
        "is not one that ", rule.operation, " takes with ", rule.algorithm,
        ". With skip_checks it gets the nearest form that LiteRT runs");
  }
  return rule;
}

}  // namespace

bool Rule::Supports(const std::string& type) const {
  if (!treatment) return true;
  return skips_checks ||
         (AlgorithmTakes(algorithm, type) && PolicyTakes(*treatment, type));
}

// Rules with one regex stay together, where the first of them stood.
void Recipe::Add(Rule rule) {
  const auto has_regex = [&](const Rule& other) {
    return other.regex.text() == rule.regex.text();
  };
  const auto first = std::ranges::find_if(rules_, has_regex);
  const auto last = std::find_if_not(first, rules_.end(), has_regex);
  if (rule.operation == Rule::kAny) {
    const auto place = rules_.erase(first, last);
    rules_.insert(place, std::move(rule));
  } else if (const auto same = std::ranges::find(first, last, rule.operation,
                                                 &Rule::operation);
             same != last) {
    *same = std::move(rule);
  } else {
    rules_.insert(last, std::move(rule));
  }
}

const Rule* Recipe::Find(const std::vector<std::string>& types,
                         const std::vector<std::string>& scopes) const {
  for (const Rule& rule : rules_ | std::views::reverse) {
    const auto takes = [&](const std::string& type) {
      return rule.operation == Rule::kAny ? rule.Supports(type)
                                          : rule.operation == type;
    };
    const auto holds = [&](const std::string& scope) {
      return rule.regex.Match(scope).has_value();
    };
    if (std::ranges::any_of(types, takes) &&
        std::ranges::any_of(scopes, holds)) {
      return &rule;
    }
  }
  return nullptr;
}

const Rule* Recipe::Find(const Subgraph& graph, const Operator& op) const {
  std::vector<std::string> types = {op.name()};
  // A layer does not go by the type of the ADD or RELU that it has absorbed.
  for (const std::string& type : op.former_types) {
    if (HasWeights(type) || !HasWeights(types[0])) types.push_back(type);
  }
  std::vector<std::string> scopes = {Scope(graph, op.outputs)};
  if (scopes[0].empty()) scopes[0] = Scope(graph, op.inputs);
  for (const std::string& name : op.former_names) {
    if (!name.empty()) scopes.push_back(name + ";");
  }
  return Find(types, scopes);
}

const Rule* Recipe::FindForPorts(const Subgraph& graph,
                                 const std::string& side) const {
  return Find(
      std::vector{side},
      {Scope(graph, side == Rule::kInput ? graph.inputs : graph.outputs)});
}

std::vector<std::string> Recipe::Warnings(bool has_samples) const {
  std::set<std::string> warnings;
  const bool has_static = std::ranges::any_of(rules_, [](const Rule& rule) {
    return rule.treatment && rule.treatment->mode == Mode::kStatic;
  });
  for (const Rule& rule : rules_) {
    const std::string& name = rule.algorithm;
    if (name == "GPTQ" && !has_samples) {
      warnings.insert(
          "the recipe's GPTQ needs --data. Without it qcast searches each "
          "scale for the least error.");
    } else if (IsAmong(name, {"OCTAV", "dequantized_weight_recovery"})) {
      warnings.insert(absl::StrCat(
          "qcast has no ", name,
          ". It searches each scale for the least error instead."));
    } else if (name == "OSCAR" ||
               (name.ends_with("HADAMARD_ROTATION") && has_static)) {
      warnings.insert(absl::StrCat(
          "qcast has no ", name, name == "OSCAR" ? "" : " beside static rules",
          ". It searches each scale for the least error instead, and with "
          "--data it scales columns (AWQ) and feeds errors back (GPTQ)."));
    }
  }
  return {warnings.begin(), warnings.end()};
}

absl::StatusOr<Recipe> Recipe::Read(const Field& list) {
  Recipe recipe;
  recipe.json_ = list.value().dump();
  QCAST_RETURN_IF_ERROR(list.ForEachElement([&](const Field& object) {
    QCAST_ASSIGN_OR_RETURN(Rule rule, ReadRule(object));
    recipe.Add(std::move(rule));
    return absl::OkStatus();
  }));
  return recipe;
}

}  // namespace qcast
