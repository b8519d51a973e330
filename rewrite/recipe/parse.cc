// Reads the rules of a recipe.

#include "base/json.h"
#include "ir/graph.h"
#include "rewrite/recipe/recipe.h"

namespace qcast {
namespace {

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
};

absl::Status ReadTensorConfig(const Field& object, TensorConfig& config) {
  using enum TensorConfig::Type;
  constexpr int kWholeTensor = -1;
  int block = kWholeTensor;
  int64_t older_block = 0;
  QCAST_RETURN_IF_ERROR(object.Require({"num_bits"}));
  // Other keys are the parameters of algorithms.
  QCAST_RETURN_IF_ERROR(ReadObject(
      object,
      {{"num_bits", Into(config.format.bits)},
       {"symmetric", Into(config.format.is_symmetric)},
       {"dtype",
        Into(config.type, {{"INT", kInt}, {"UINT", kUInt}, {"FLOAT", kFloat}})},
       {"block_size", Into(older_block)},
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
