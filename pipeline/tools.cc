// The entry points beside the main job.

#include <algorithm>
#include <list>

#include "base/os/file.h"
#include "calibrate/calibrator.h"
#include "calibrate/gpu/outputs.h"
#include "data/sample_runner.h"
#include "data/survey.h"
#include "formats/bundle/container.h"
#include "formats/mlir/mlir_text.h"
#include "pipeline/calibration.h"
#include "pipeline/section_data.h"
#include "pipeline/steps.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// One array for all samples if their shapes agree, else NAME/0, NAME/1 and so
// on.
void Stack(const std::string& name, std::vector<Tensor> samples,
           std::vector<Tensor>& arrays) {
  Tensor stacked = {
      .name = name, .type = samples[0].type, .shape = samples[0].shape};
  if (std::ranges::count(samples, stacked.shape, &Tensor::shape) !=
      std::ssize(samples)) {
    for (size_t i = 0; i < samples.size(); ++i) {
      arrays.emplace_back(samples[i]).name = absl::StrCat(name, "/", i);
    }
    return;
  }
  if (stacked.rank() == 0 || stacked.shape[0] != 1) {
    stacked.shape.insert(stacked.shape.begin(), 1);
  }
  stacked.shape[0] = static_cast<int>(samples.size());
  std::string bytes;
  bytes.reserve(stacked.num_bytes());
  for (Tensor& sample : samples) bytes += std::exchange(sample.data, {}).view();
  stacked.data = Buffer::Own(std::move(bytes));
  arrays.push_back(std::move(stacked));
}

absl::StatusOr<gpu::Outputs> RunOnCpu(const Program& program,
                                      const EntryPoint& entry, Dataset& data,
                                      const RunOptions& options) {
  gpu::Outputs results(entry.outputs.size());
  std::list<SampleRunner> runners;
  QCAST_RETURN_IF_ERROR(ForEachSample(
      data, Respecting(options.data.state, options.parallel), [&]() -> Worker {
        SampleRunner& runner =
            runners.emplace_back(program, options.data.state);
        return [&](Sample sample) -> absl::StatusOr<Commit> {
          QCAST_ASSIGN_OR_RETURN(std::vector<Tensor> outputs,
                                 runner.Run(sample));
          return [&results, outputs = std::move(outputs)] {
            for (size_t i = 0; i < outputs.size(); ++i) {
              results[i].push_back(outputs[i]);
            }
          };
        };
      }));
  return results;
}

absl::StatusOr<ModelInfo> Inspect(const ModelFile& input,
                                  const Target* target) {
  QCAST_ASSIGN_OR_RETURN(const LoadedModel source, ReadModel(input));
  ModelInfo info = DescribeModel(source.model, source.size());
  if (target != nullptr) AddObstacles(source.model, *target, info);
  return info;
}

absl::StatusOr<ModelInfo> Inspect(const Container& container,
                                  const Target* target) {
  const auto inspect = [&](const Container::Section& section) {
    const std::string name = Describe(section);
    return Inspect(ModelFile(name, {{name, section.pieces[0]}}), target);
  };
  QCAST_ASSIGN_OR_RETURN(ModelInfo info, inspect(container.main_model()));
  if (container.format != Container::Format::kTask) return info;
  for (const Container::Section& section : container.sections) {
    ModelInfo::File& file = info.files.emplace_back(ModelInfo::File{
        section.name, static_cast<int64_t>(TotalSize(section.pieces))});
    if (!section.is_model) continue;
    QCAST_ASSIGN_OR_RETURN(ModelInfo own, inspect(section));
    file.model = std::make_shared<const ModelInfo>(std::move(own));
  }
  return info;
}

}  // namespace

absl::StatusOr<Calibrated> CalibrateModel(const ModelFile& input,
                                          const CalibrateOptions& options) {
  QCAST_ASSIGN_OR_RETURN(const LoadedModel source, ReadRunnableModel(input));
  QCAST_ASSIGN_OR_RETURN(Model model,
                         PrepareGraph(source.model, options.graph));
  RunOptions run = options.run;
  run.runtime = options.graph.target.runtime;
  const Program program = MakeProgram(std::move(model), run);
  Calibrated result;
  if (HasTexts(program.model(), run.data))
    return UsageError(
        "a language model's ranges depend on its accuracy steps. Give the text "
        "to the main job.");
  QCAST_ASSIGN_OR_RETURN(result.warnings, Survey(program.model(), run));
  QCAST_ASSIGN_OR_RETURN(result.calibration,
                         CalibrateGraph(program, run, options.effort,
                                        options.effort != Effort::kFast));
  // What one shard lacks, the others may have.
  if (run.data.shard.count == 1) {
    QCAST_RETURN_IF_ERROR(CheckSamplesDiffer(result.calibration));
  }
  result.calibration.model_hash = source.Hash();
  std::ranges::copy(CalibrationWarnings(program, result.calibration),
                    std::back_inserter(result.warnings));
  return result;
}

absl::StatusOr<Quantized> OptimizeModel(const ModelFile& input,
                                        const GraphOptions& options,
                                        Emit emit) {
  // Of a container it would keep only one model.
  QCAST_ASSIGN_OR_RETURN(const Buffer file, input.Read());
  if (IsContainer(file)) {
    return UsageError("optimize takes one model, and ", input.path,
                      " is a .litertlm or .task file");
  }
  QCAST_ASSIGN_OR_RETURN(const LoadedModel source, ReadRunnableModel(input));
  GraphOptions own = options;
  QCAST_RETURN_IF_ERROR(At(PrepareOutput(source, emit, own), input.path));
  // Hybrid operators stay, because in float they would compute something else.
  Model model = source.model;
  for (Subgraph& graph : model.subgraphs) PinFakeQuant(graph);
  QCAST_RETURN_IF_ERROR(OptimizeGraph(model, own));
  Quantized result;
  QCAST_RETURN_IF_ERROR(Package(model, source, emit, result));
  return result;
}

absl::StatusOr<std::vector<Tensor>> RunModel(
    const ModelFile& input, RunOptions options,
    std::vector<std::string>* warnings) {
  QCAST_ASSIGN_OR_RETURN(const ModelFile chosen,
                         ChooseModel(input, options.data));
  QCAST_ASSIGN_OR_RETURN(const LoadedModel source, ReadRunnableModel(chosen));
  QCAST_ASSIGN_OR_RETURN(std::vector<std::string> of_data,
                         SurveyData(source.model, options.data,
                                    {.threads = options.parallel.threads,
                                     .keeps_incomplete = true}));
  QCAST_RETURN_IF_ERROR(
      WarnOfOtherSignatures(source.model, options.data, of_data));
  if (warnings != nullptr) *warnings = std::move(of_data);
  QCAST_ASSIGN_OR_RETURN(Dataset data,
                         Dataset::Open(source.model, options.data));
  if (data.has_texts())
    return UsageError(
        "run makes one call for each sample, and a text takes many. Give "
        "arrays with --data SIGNATURE:PATH, or use compare.");
  const EntryPoint& entry = data.KeepFirstEntry();
  const Program program = MakeProgram(source.model, ForResults(options));
  const absl::Status& obstacle = program.schedule(entry.subgraph).obstacle;
  if (!obstacle.ok()) {
    return Unsupported(input.path, ": ", obstacle.message(),
                       ". Run this model in LiteRT.");
  }
  std::optional<gpu::Outputs> results;
  if (options.gpu != nullptr) {
    QCAST_ASSIGN_OR_RETURN(
        results, gpu::TryToRun(*options.gpu, program,
                               gpu::OpenerOf(source.model, options.data,
                                             /*keeps_first_entry=*/true),
                               options.data.state, options.parallel));
  }
  if (!results) {
    QCAST_ASSIGN_OR_RETURN(results, RunOnCpu(program, entry, data, options));
  }
  std::vector<Tensor> arrays;
  for (size_t i = 0; i < results->size() && data.size() > 0; ++i) {
    Stack(entry.outputs[i], std::move((*results)[i]), arrays);
  }
  return arrays;
}

absl::StatusOr<ModelInfo> InspectModel(const ModelFile& input,
                                       const Target* target) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, input.Read());
  if (!IsContainer(file)) return Inspect(input, target);
  QCAST_ASSIGN_OR_RETURN(const Container container,
                         At(ParseContainer(file), input.path));
  return At(Inspect(container, target), input.path);
}

absl::StatusOr<std::string> ModelToMlir(const ModelFile& input) {
  QCAST_ASSIGN_OR_RETURN(const LoadedModel source, ReadModel(input));
  return ToMlir(source.model, {.elides = true});
}

}  // namespace qcast
