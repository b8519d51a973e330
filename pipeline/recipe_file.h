// Recipes as files: ai-edge-quantizer's, and those that --save-recipe writes.
// docs/recipes.md has the formats.

#ifndef QCAST_PIPELINE_RECIPE_FILE_H_
#define QCAST_PIPELINE_RECIPE_FILE_H_

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "calibrate/statistics.h"
#include "pipeline/options.h"

namespace qcast {

// All that decides what becomes of one model.
struct JobSettings {
  QuantizeOptions options;
  std::shared_ptr<const Recipe> rules;  // May be null.
  // What --max-size has bought, by each operator's result. It stands in for
  // that search.
  std::optional<std::map<TensorKey, PrecisionOverride>> overrides;
};

// The key of the settings for a .tflite, and for a .litertlm's other sections.
constexpr const char* kDefaultSection = "default";

// By the model type of a section. Options that are not at their default take
// precedence over a saved recipe's.
absl::StatusOr<std::map<std::string, JobSettings>> LoadJobSettings(
    const QuantizeOptions& options);

// The paths that LoadJobSettings may read for that recipe.
std::vector<std::string> RecipeFiles(const std::string& recipe);

// JSON that LoadJobSettings reads.
std::string EncodeJobSettings(
    const std::map<std::string, JobSettings>& settings);

}  // namespace qcast

#endif  // QCAST_PIPELINE_RECIPE_FILE_H_
