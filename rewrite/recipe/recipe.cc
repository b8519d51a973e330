#include "rewrite/recipe/recipe.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "ir/edit.h"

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
    } else if (name == "OSCAR" || name.ends_with("HADAMARD_ROTATION")) {
      warnings.insert(absl::StrCat(
          "qcast has no ", name,
          ". It searches each scale for the least error instead, and with "
          "--data it scales columns (AWQ) and feeds errors back (GPTQ)."));
    }
  }
  return {warnings.begin(), warnings.end()};
}

}  // namespace qcast
