// The main job's entry: checks the options, and finds the models in the file.

#include "base/os/file.h"
#include "base/pattern.h"
#include "base/status.h"
#include "formats/bundle/container.h"
#include "pipeline/container_job.h"
#include "pipeline/job.h"

namespace qcast {
namespace {

absl::Status CheckWeights(const QuantizeOptions& options) {
  const WeightFormat& weights = options.weights;
  if (weights.bits != 8 && weights.bits != 4 && weights.bits != 2) {
    return UsageError("--weights takes int8, int4 or int2");
  }
  if (weights.block < 0 || weights.block % WeightFormat::kLeastBlock != 0) {
    return UsageError("--block takes a multiple of ", WeightFormat::kLeastBlock,
                      ", as XNNPACK does");
  }
  if (weights.block > 0 && weights.bits == 8) {
    return UsageError("--block goes only with --weights int4 or int2");
  }
  if (weights.block > 0 && weights.granularity == Granularity::kTensor) {
    return UsageError("--block does not go with --granularity tensor");
  }
  if (weights.bits < 8 && options.mode == Mode::kFloat16) {
    return UsageError("--weights does not go with --mode fp16");
  }
  if (options.max_size && !(*options.max_size > 0)) {
    return UsageError("--max-size must be above zero");
  }
  return absl::OkStatus();
}

absl::Status CheckOptions(const QuantizeOptions& options) {
  for (const std::string& pattern : options.keep_float) {
    if (const absl::Status status = Pattern::Compile(pattern).status();
        !status.ok()) {
      return UsageError("--keep-float: ", status.message());
    }
  }
  if (options.stage != Stage::kFused && options.emit != Emit::kMlir) {
    return UsageError("--stage goes only with --emit mlir");
  }
  if (options.elide_weights && options.emit != Emit::kMlir) {
    return UsageError("--elide-weights goes only with --emit mlir");
  }
  if (options.max_size && IsStablehlo(options.emit)) {
    return UsageError(
        "--max-size does not go with StableHLO, whose text takes two digits "
        "for a byte. Choose the bits with --weights or --recipe.");
  }
  if (options.max_ram && IsStablehlo(options.emit)) {
    return UsageError("--max-ram does not go with StableHLO");
  }
  if (options.report && options.emit == Emit::kMlir) {
    return UsageError("--report does not go with --emit mlir");
  }
  if (options.metric_drop && !options.max_drop) {
    return UsageError("a metric needs --max-drop, the most that it may fall");
  }
  if (!options.labels.empty() && options.run.data.paths.empty()) {
    return UsageError(
        "--labels needs the samples that they are of. Give them with --data.");
  }
  return CheckWeights(options);
}

}  // namespace

absl::StatusOr<Quantized> QuantizeModel(const ModelFile& input,
                                        const QuantizeOptions& options) {
  QCAST_ASSIGN_OR_RETURN(auto settings, LoadJobSettings(options));
  for (auto& [section, own] : settings) {
    own.options.run.runtime = own.options.graph.target.runtime;
    QCAST_RETURN_IF_ERROR(CheckOptions(own.options));
  }
  QCAST_ASSIGN_OR_RETURN(const Buffer file, input.Read());
  if (IsContainer(file) && !input.params) {
    return At(RunContainerJob(file, std::move(settings)), input.path);
  }
  QCAST_REQUIRE(
      settings.contains(kDefaultSection), options.recipe,
      ": it is for the sections of a .litertlm or .task file. A .tflite file "
      "takes a list of rules, or the key '",
      kDefaultSection, "'.");
  JobSettings& own = settings[kDefaultSection];
  ModelFile mapped = input;
  mapped.content = file;
  QCAST_ASSIGN_OR_RETURN(const LoadedModel source, ReadRunnableModel(mapped));
  QCAST_RETURN_IF_ERROR(At(
      PrepareOutput(source, own.options.emit, own.options.graph), input.path));
  QCAST_ASSIGN_OR_RETURN(Quantized made, RunJob(source, own));
  if (std::string hint = ParamsHint(source); !hint.empty()) {
    made.summary.warnings.push_back(std::move(hint));
  }
  made.recipe = EncodeJobSettings({{kDefaultSection, own}});
  return made;
}

}  // namespace qcast
