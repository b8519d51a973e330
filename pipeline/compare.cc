// The compare command.

#include "pipeline/steps.h"

namespace qcast {

absl::StatusOr<Comparison> CompareModels(const std::string& float_path,
                                         const std::string& quantized_path,
                                         const CompareOptions& options) {
  QCAST_ASSIGN_OR_RETURN(const LoadedModel reference,
                         ReadRunnableModel(float_path));
  QCAST_ASSIGN_OR_RETURN(const LoadedModel quantized,
                         ReadRunnableModel(quantized_path));
  QCAST_ASSIGN_OR_RETURN(Dataset data,
                         Dataset::Open(reference.model, options.run.data));
  const EntryPoint& entry = data.KeepFirstEntry();
  ComparisonOptions settings = {.with_layers = true,
                                .state = options.run.data.state,
                                .parallel = options.run.parallel};
  if (!options.labels.empty()) {
    QCAST_ASSIGN_OR_RETURN(settings.labels, LoadLabels(options.labels));
    QCAST_REQUIRE(std::ssize(settings.labels) == data.whole_size(),
                  options.labels, " has ", settings.labels.size(),
                  " labels, and the data has ", data.whole_size(),
                  " samples. Give one label for each sample.");
  }
  return ComparePrograms(Program(reference.model, options.run.device),
                         Program(quantized.model, options.run.device), entry,
                         data, settings);
}

}  // namespace qcast
