// The quick look at accuracy with which the main job ends.

#include <algorithm>

#include "absl/strings/str_format.h"
#include "model/edit.h"
#include "pipeline/steps.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// Below this the error is over a sixth of the signal.
constexpr double kPoorSqnrDb = 15;
// Outputs that vary by less than 1% of their size hardly depend on the input.
constexpr double kLeastVariation = 1e-4;
constexpr int64_t kLeastSamplesForVariation = 4;

// Ends a graph with the tensors of those names, if it has them all.
bool CutAt(const std::vector<std::string>& names, int subgraph, Model& model) {
  const std::vector<int> runnable =
      Program(model, Device::kCpu).schedule(subgraph).operators;
  Subgraph& graph = model.subgraphs[subgraph];
  std::vector<bool> erase(graph.operators.size(), true);
  graph.outputs.assign(names.size(), kNoTensor);
  for (const int index : runnable) {
    erase[index] = false;
    for (const TensorId id : graph.operators[index].outputs) {
      const auto place = std::ranges::find(names, graph.tensors[id].name);
      if (place != names.end()) graph.outputs[place - names.begin()] = id;
    }
  }
  EraseOperators(graph, erase);
  for (Signature& signature : model.signatures) signature.outputs.clear();
  return !names.empty() && std::ranges::count(graph.outputs, kNoTensor) == 0;
}

// The last float tensors that can be computed.
std::vector<std::string> Frontier(const Program& program, int subgraph) {
  const Subgraph& graph = program.model().subgraphs[subgraph];
  const std::vector<int>& runnable = program.schedule(subgraph).operators;
  const Uses uses(graph);
  std::vector<std::string> names;
  for (const int index : runnable) {
    for (const TensorId id : graph.operators[index].outputs) {
      const bool is_last =
          uses.is_output(id) ||
          std::ranges::any_of(uses.consumers(id), [&](int consumer) {
            return !std::ranges::binary_search(runnable, consumer);
          });
      if (is_last && graph.tensors[id].is_float()) {
        names.push_back(graph.tensors[id].name);
      }
    }
  }
  return names;
}

void WarnOf(const Comparison& check, Summary& summary) {
  for (const Comparison::Output& output : check.outputs) {
    if (output.error.sqnr_db() >= kPoorSqnrDb) continue;
    summary.warnings.push_back(absl::StrFormat(
        "output '%s' has an SQNR of only %.1f dB. `quantize compare` shows "
        "where the error starts; --keep-float "
        "spares those layers%s.",
        output.name, output.error.sqnr_db(),
        summary.mode == Mode::kStatic
            ? ", and --activations int16 or --mode dynamic all activations"
            : ""));
  }
  if (check.samples >= kLeastSamplesForVariation &&
      std::ranges::all_of(check.outputs, [](const auto& output) {
        return output.variation < kLeastVariation;
      })) {
    summary.warnings.emplace_back(
        "the float model's output barely varies from sample to sample. Check "
        "that the samples differ, and that they "
        "are scaled as in training (--mean, --std).");
  }
}

}  // namespace

absl::Status CheckAccuracy(const Model& reference, const Model& quantized,
                           std::vector<Sample> samples,
                           const RunOptions& options, Summary& summary) {
  if (samples.empty()) return absl::OkStatus();
  const int subgraph = std::ranges::min(samples, {}, &Sample::index).subgraph;
  std::erase_if(samples, [&](const Sample& sample) {
    return sample.subgraph != subgraph;
  });
  QCAST_REQUIRE(
      IsEntryPoint(reference, subgraph),
      "the reservoir's samples are not for this model. Calibrate again.");
  std::vector<Model> models = {reference, quantized};
  // Where an operator cannot run, such as a detector's last, its inputs stand
  // in for the outputs.
  if (const Program whole(reference, options.device);
      !whole.schedule(subgraph).obstacle.ok()) {
    const std::vector<std::string> names = Frontier(whole, subgraph);
    if (!CutAt(names, subgraph, models[0]) ||
        !CutAt(names, subgraph, models[1])) {
      return absl::OkStatus();
    }
  }
  const std::vector<EntryPoint> entries = EntryPoints(models[0]);
  const auto entry =
      std::ranges::find(entries, subgraph, &EntryPoint::subgraph);

  if (entry->outputs.empty()) return absl::OkStatus();
  QCAST_RETURN_IF_ERROR(MakeRunnable(models[1]));
  SampleList list(std::move(samples));
  absl::StatusOr<Comparison> check = ComparePrograms(
      Program(models[0], options.device), Program(models[1], options.device),
      *entry, list, {.parallel = {.threads = options.parallel.threads}});
  if (absl::IsUnimplemented(check.status())) {
    summary.warnings.push_back(
        absl::StrCat("accuracy is not measured: ", check.status().message()));
    return absl::OkStatus();
  }
  QCAST_ASSIGN_OR_RETURN(summary.check, std::move(check));
  WarnOf(*summary.check, summary);
  return absl::OkStatus();
}

}  // namespace qcast
