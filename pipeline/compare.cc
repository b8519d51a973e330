// The compare command.

#include <algorithm>

#include "evaluate/continuation.h"
#include "evaluate/evaluator.h"
#include "pipeline/section_data.h"
#include "pipeline/steps.h"

namespace qcast {
namespace {

// About 2,000 tokens.
constexpr int kTextsToCompare = 16;

// The mode that would give such a model.
Mode InferMode(const ModelInfo& model, const Comparison& comparison) {
  const auto has = [&](Arithmetic arithmetic) {
    return std::ranges::count(comparison.layers, arithmetic,
                              &Comparison::Layer::arithmetic) > 0;
  };
  if (has(Arithmetic::kInteger)) return Mode::kStatic;
  if (has(Arithmetic::kHybrid)) return Mode::kDynamic;
  return std::ranges::count(model.operators, "float16",
                            &ModelInfo::Op::weights) > 0
             ? Mode::kFloat16
             : Mode::kWeightOnly;
}

}  // namespace

absl::StatusOr<Summary> CompareModels(const ModelFile& float_model,
                                      const ModelFile& quantized_model,
                                      const CompareOptions& options) {
  RunOptions run = ForResults(options.run);
  run.data.max_texts = kTextsToCompare;
  QCAST_ASSIGN_OR_RETURN(const auto files,
                         ChooseModels(float_model, quantized_model, run.data));
  QCAST_ASSIGN_OR_RETURN(const LoadedModel reference,
                         ReadRunnableModel(files.first));
  QCAST_ASSIGN_OR_RETURN(const LoadedModel quantized,
                         ReadRunnableModel(files.second));
  Summary summary = {.source_size_bytes = reference.size()};
  QCAST_ASSIGN_OR_RETURN(summary.model, InspectModel(files.second));
  QCAST_ASSIGN_OR_RETURN(summary.warnings,
                         Survey(reference.model, run, options.labels));
  QCAST_RETURN_IF_ERROR(
      WarnOfOtherSignatures(reference.model, run.data, summary.warnings));
  QCAST_ASSIGN_OR_RETURN(const int subgraph,
                         FirstSubgraphWithData(reference.model, run.data));
  QCAST_ASSIGN_OR_RETURN(
      summary.check, Evaluator(reference.model, subgraph, run)
                         .OnData(quantized.model, {.with_layers = true,
                                                   .with_slices = true,
                                                   .metric = options.metric,
                                                   .labels = options.labels}));
  QCAST_RETURN_IF_ERROR(
      AddContinuation(reference.model, quantized.model, run, *summary.check));
  summary.mode = InferMode(summary.model, *summary.check);
  std::ranges::copy(summary.check->warnings,
                    std::back_inserter(summary.warnings));
  return summary;
}

}  // namespace qcast
