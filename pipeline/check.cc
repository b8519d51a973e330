#include "pipeline/check.h"

#include <algorithm>

#include "data/labels.h"
#include "ir/edit.h"
#include "pipeline/steps.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// Outputs that vary by less than 1% of their size hardly depend on the input.
constexpr double kLeastVariation = 1e-4;
constexpr int64_t kLeastSamplesForVariation = 4;

// Ends a graph with the tensors of those names, if it has them all.
bool CutAt(const std::vector<std::string>& names, int subgraph, Model& model) {
  DropUnrunnable(model, subgraph);
  Subgraph& graph = model.subgraphs[subgraph];
  graph.outputs.assign(names.size(), kNoTensor);
  for (const Operator& op : graph.operators) {
    for (const TensorId id : op.outputs) {
      const auto place = std::ranges::find(names, graph.tensors[id].name);
      if (place != names.end()) graph.outputs[place - names.begin()] = id;
    }
  }
  for (Signature& signature : model.signatures) signature.outputs.clear();
  return !names.empty() && std::ranges::count(graph.outputs, kNoTensor) == 0;
}

// Of a comparison of the LastResults, only the model's own outputs are figures.
void SortOutStandIns(const Model& model, int subgraph,
                     const std::vector<TensorId>& last, Comparison& check) {
  const std::vector<TensorId>& own = model.subgraphs[subgraph].outputs;
  const std::vector<std::string> names = EntryOf(model, subgraph).outputs;
  const std::vector<Comparison::Output> results =
      std::exchange(check.outputs, {});
  for (size_t i = 0; i < own.size(); ++i) {
    const auto place = std::ranges::find(last, own[i]);
    if (place == last.end()) {
      check.unmeasured.push_back(names[i]);
    } else {
      check.outputs.emplace_back(results[place - last.begin()]).name = names[i];
    }
  }
  for (size_t i = 0; i < last.size(); ++i) {
    if (std::ranges::count(own, last[i]) == 0)
      check.stand_ins.push_back(results[i]);
  }
  check.has_first_output = !own.empty() && last[0] == own[0];
  if (check.has_first_output) return;
  check.has_classes = check.is_classifier = false;
  check.changes.clear();
  check.language.reset();
}

void WarnOf(const Comparison& check, Summary& summary) {
  std::ranges::copy(check.warnings, std::back_inserter(summary.warnings));
  if (check.samples >= kLeastSamplesForVariation && !check.outputs.empty() &&
      std::ranges::all_of(check.outputs, [](const auto& output) {
        return output.variation < kLeastVariation;
      })) {
    summary.warnings.emplace_back(
        "the float model's output barely varies from sample to sample. Check "
        "that the samples differ, and that they are scaled as in training "
        "(--mean, --std).");
  }
}

}  // namespace

std::vector<TensorId> LastResults(const Model& model, int subgraph) {
  const Subgraph& graph = model.subgraphs[subgraph];
  const Program program(model, Device::kCpu);
  if (program.schedule(subgraph).obstacle.ok()) return graph.outputs;
  const std::vector<int>& runnable = program.schedule(subgraph).operators;
  const Uses uses(graph);
  std::vector<TensorId> ids;
  for (const int index : runnable) {
    for (const TensorId id : graph.operators[index].outputs) {
      const bool is_last =
          uses.is_output(id) ||
          std::ranges::any_of(uses.consumers(id), [&](int consumer) {
            return !std::ranges::binary_search(runnable, consumer);
          });
      if (is_last && graph.tensors[id].is_float()) ids.push_back(id);
    }
  }
  return ids;
}

void DropUnrunnable(Model& model, int subgraph) {
  const Program program(model, Device::kCpu);
  Subgraph& graph = model.subgraphs[subgraph];
  std::vector<bool> erase(graph.operators.size(), true);
  for (const int index : program.schedule(subgraph).operators) {
    erase[index] = false;
  }
  EraseOperators(graph, erase);
}

absl::StatusOr<Comparison> CompareOnSamples(const ModelPair& models,
                                            int subgraph, SampleStream& samples,
                                            const RunOptions& run,
                                            ComparisonOptions options) {
  Model reference = models.reference;
  Model quantized = models.quantized;
  QCAST_RETURN_IF_ERROR(MakeRunnable(quantized));
  const Subgraph& graph = models.reference.subgraphs[subgraph];
  const std::vector<TensorId> last = LastResults(reference, subgraph);
  if (last != graph.outputs) {
    std::vector<std::string> names;
    names.reserve(last.size());
    for (const TensorId id : last) names.push_back(graph.tensors[id].name);
    // Labels are for the true outputs.
    if (subgraph >= std::ssize(quantized.subgraphs) ||
        !options.labels.classes.empty() || !CutAt(names, subgraph, reference) ||
        !CutAt(names, subgraph, quantized)) {
      return Program(models.reference, run.device).schedule(subgraph).obstacle;
    }
  }
  const EntryPoint entry = EntryOf(reference, subgraph);
  options.parallel.threads = run.parallel.threads;
  QCAST_ASSIGN_OR_RETURN(Comparison check,
                         ComparePrograms(MakeProgram(std::move(reference), run),
                                         MakeProgram(std::move(quantized), run),
                                         entry, samples, options));
  if (last != graph.outputs)
    SortOutStandIns(models.reference, subgraph, last, check);
  return check;
}

absl::StatusOr<Comparison> CompareOnData(const ModelPair& models,
                                         const CompareOptions& options,
                                         ComparisonOptions settings) {
  QCAST_ASSIGN_OR_RETURN(Dataset data,
                         Dataset::Open(models.reference, options.run.data));
  const int subgraph = data.KeepFirstEntry().subgraph;
  settings.state = options.run.data.state;
  settings.parallel = options.run.parallel;
  if (!options.labels.empty()) {
    QCAST_ASSIGN_OR_RETURN(settings.labels,
                           LoadLabels(options.labels, data.SampleNames(),
                                      options.run.data.arrays));
  }
  return CompareOnSamples(models, subgraph, data, options.run,
                          std::move(settings));
}

absl::Status AddCheck(absl::StatusOr<Comparison> check, Summary& summary) {
  if (absl::IsUnimplemented(check.status())) {
    summary.warnings.push_back(
        absl::StrCat("accuracy is not measured: ", check.status().message()));
    return absl::OkStatus();
  }
  QCAST_RETURN_IF_ERROR(check.status());
  if (check->outputs.empty() && check->layers.empty()) return absl::OkStatus();
  summary.check = *std::move(check);
  WarnOf(*summary.check, summary);
  return absl::OkStatus();
}

}  // namespace qcast
