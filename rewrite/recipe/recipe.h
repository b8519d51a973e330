// ai-edge-quantizer's recipes: rules that pick operators by type and name.

#ifndef QCAST_REWRITE_RECIPE_RECIPE_H_
#define QCAST_REWRITE_RECIPE_RECIPE_H_

#include <climits>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/pattern.h"
#include "ir/graph.h"
#include "rewrite/treatment.h"

namespace qcast {

namespace json {
class Field;
}  // namespace json

struct Rule {
  static constexpr const char* kAny = "*";
  static constexpr const char* kInput = "INPUT";
  static constexpr const char* kOutput = "OUTPUT";

  // Whether ai-edge-quantizer would treat an operator of that type so.
  bool Supports(const std::string& type) const;

  Pattern regex;
  std::string operation;  // A builtin's name, or one of the three above.
  std::string algorithm;
  std::optional<Treatment> treatment;  // Nothing for float.
  bool has_symmetric_activations = false;
  bool skips_checks = false;
  int max_hadamard_size = INT_MAX;
};

class Recipe {
 public:
  static absl::StatusOr<Recipe> Read(const json::Field& list);

  // The last rule that matches, by any type and name that the operator has had.
  // Null if there is none.
  const Rule* Find(const Subgraph& graph, const Operator& op) const;
  // The same for Rule::kInput or Rule::kOutput.
  const Rule* FindForPorts(const Subgraph& graph,
                           const std::string& side) const;

  // In the order in which they are tried.
  const std::vector<Rule>& rules() const { return rules_; }
  const std::string& json() const { return json_; }
  // Of the algorithms that qcast replaces.
  std::vector<std::string> Warnings(bool has_samples) const;

 private:
  void Add(Rule rule);
  const Rule* Find(const std::vector<std::string>& types,
                   const std::vector<std::string>& scopes) const;

  std::vector<Rule> rules_;
  std::string json_;
};

// As JSON, a recipe that ai-edge-quantizer knows by name, such as
// dynamic_wi4b32_afp32, or by that of the file in which it ships.
std::optional<std::string> NamedRecipe(const std::string& name);

}  // namespace qcast

#endif  // QCAST_REWRITE_RECIPE_RECIPE_H_
