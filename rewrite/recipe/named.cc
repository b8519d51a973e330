// The recipes that ai-edge-quantizer knows by name.

#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "rewrite/recipe/recipe.h"

namespace qcast {
namespace {

std::string Weights(const std::string& bits, const std::string& block = "",
                    bool is_symmetric = true) {
  return absl::StrFormat(
      R"("weight_tensor_config": {"num_bits": %s, "symmetric": %s, )"
      R"("granularity": "%s"})",
      bits, is_symmetric ? "true" : "false",
      block.empty() ? "CHANNELWISE" : "BLOCKWISE_" + block);
}

std::string ForAll(const std::string& config,
                   const char* algorithm = "min_max_uniform_quantize") {
  return absl::StrFormat(
      R"([{"regex": ".*", "operation": "*", "algorithm_key": "%s", )"
      R"("op_config": {%s}}])",
      algorithm, config);
}

}  // namespace

std::optional<std::string> NamedRecipe(const std::string& name) {
  const std::string integer = R"(, "compute_precision": "INTEGER")";
  const std::string dequantized = R"(, "explicit_dequantize": true)";
  const std::string stem(absl::StripSuffix(name, "_recipe.json"));
  std::string bits;
  Pattern::Groups groups;
  const auto is = [&](const char* name) {
    groups = Pattern::Constant(name)
                 .Match(stem, Pattern::Extent::kWhole)
                 .value_or(Pattern::Groups());
    if (!groups.empty()) bits = groups[1];
    return !groups.empty();
  };
  if (is("dynamic_wi([248])(?:c|b(32|64))?(_hr)?_afp32")) {
    const std::string config = Weights(bits, std::string(groups[2])) + integer;
    return groups[3].empty() ? ForAll(config)
                             : ForAll(config, "DECOMPOSED_HADAMARD_ROTATION");
  }
  if (stem == "dynamic_legacy_wi8_afp32") {
    return ForAll(Weights("8") + integer + R"(, "min_weight_elements": 1024)");
  }
  if (is("weight_only_wi([48])_afp32")) {
    return ForAll(Weights(bits) + dequantized);
  }
  if (is("default_af32w([48])float")) {
    return ForAll(Weights(bits, "", /*is_symmetric=*/false) + dequantized);
  }
  if (is("static_wi8_ai(8|16)") || is("default_a(8|16)w8")) {
    return ForAll(absl::StrFormat(
        R"(%s%s, "activation_tensor_config": {"num_bits": %s, "symmetric": %s})",
        Weights("8"), integer, bits, bits == "16" ? "true" : "false"));
  }
  return std::nullopt;
}

}  // namespace qcast
