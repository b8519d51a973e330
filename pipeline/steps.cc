#include "pipeline/steps.h"

#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "data/dataset.h"
#include "data/survey.h"
#include "data/text/decoder.h"
#include "evaluate/evaluator.h"
#include "formats/mlir/reader.h"
#include "formats/stablehlo/kept.h"
#include "formats/stablehlo/writer.h"
#include "formats/tflite/writer.h"
#include "ir/match.h"
#include "rewrite/finalize.h"
#include "rewrite/passes.h"
#include "rewrite/verify.h"

namespace qcast {

namespace {

using InputShapes =
    std::map<int, std::vector<Shape>>;  // By subgraph and input.

// Adds a shape for each input that has none.
absl::Status FixOpenBatches(const Model& model, const std::string& who,
                            InputShapes& shapes) {
  for (const EntryPoint& entry : EntryPoints(model)) {
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    shapes[entry.subgraph].resize(graph.inputs.size());
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const Tensor& input = graph.tensors[graph.inputs[i]];
      Shape& shape = shapes[entry.subgraph][i];
      if (!shape.empty() || IsStatic(input)) continue;
      QCAST_REQUIRE(IsStatic(input, 1), "input '", entry.inputs[i],
                    "' has the shape ", ToString(input.open_shape()), ", and ",
                    who, " needs it fixed. Give it with --input-shape.");
      shape = input.open_shape();
      shape[0] = 1;
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<InputPlace>> FindInputs(const Model& model,
                                                   const std::string& name,
                                                   const char* flag) {
  std::vector<InputPlace> places;
  std::set<std::string> names;
  for (const EntryPoint& entry : EntryPoints(model)) {
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    const int position =
        name.empty() && entry.inputs.size() == 1
            ? 0
            : FindPort(name, entry.inputs, graph, graph.inputs);
    if (position >= 0) places.push_back({entry.subgraph, position});
    names.insert(entry.inputs.begin(), entry.inputs.end());
  }
  if (!places.empty()) return places;
  return UsageError(flag, " needs INPUT= to name one of the model's inputs: ",
                    absl::StrJoin(names, ", "));
}

Program MakeProgram(Model model, const RunOptions& options) {
  return {std::move(model), options.device, options.runtime};
}

RunOptions ForResults(RunOptions options) {
  if (!options.keeps_device && options.runtime == Runtime::kMicro) {
    options.device = Device::kReference;
  }
  return options;
}

bool HasTexts(const Model& model, const DataOptions& data) {
  const absl::StatusOr<Decoder> decoder = Decoder::Find(model);
  if (!decoder.ok() || decoder->encoder) return false;
  const absl::StatusOr<Dataset> dataset = Dataset::Open(model, data);
  return dataset.ok() && dataset->has_texts();
}

absl::StatusOr<std::vector<std::string>> Survey(const Model& model,
                                                RunOptions& run,
                                                const std::string& labels) {
  SurveyOptions survey = {.threads = run.parallel.threads};
  if (!labels.empty()) {
    survey.accuracy = [&](const DataOptions& data) -> absl::StatusOr<double> {
      QCAST_ASSIGN_OR_RETURN(const int subgraph,
                             FirstSubgraphWithData(model, data));
      QCAST_ASSIGN_OR_RETURN(
          const Comparison alike,
          Evaluator(model, subgraph,
                    {.data = data, .parallel = {survey.threads}})
              .OnData(model, {.labels = labels}));
      QCAST_REQUIRE(alike.accuracy, "the model has no classes");
      return alike.accuracy->top1.of_float.value;
    };
  }
  return SurveyData(model, run.data, survey);
}

absl::Status WarnOfOtherSignatures(const Model& model, const DataOptions& data,
                                   std::vector<std::string>& warnings) {
  if (model.signatures.size() < 2) return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(Dataset dataset, Dataset::Open(model, data));
  const int64_t all = dataset.whole_size();
  const std::string key = dataset.KeepFirstEntry().key;
  if (dataset.whole_size() < all) {
    warnings.push_back(absl::StrCat(
        "the data is for several signatures, and only signature '", key,
        "' is run. For another, give only --data SIGNATURE:PATH."));
  }
  return absl::OkStatus();
}

absl::Status OptimizeGraph(Model& model, const GraphOptions& options) {
  InputShapes shapes;
  for (const auto& [input, shape] : options.input_shapes) {
    QCAST_ASSIGN_OR_RETURN(const auto places,
                           FindInputs(model, input, "--input-shape"));
    for (const auto& [subgraph, position] : places) {
      shapes[subgraph].resize(model.subgraphs[subgraph].inputs.size());
      shapes[subgraph][position] = shape;
    }
  }
  const Target& target = options.target;
  if (target.NeedsFixedShapes() || options.for_xla) {
    QCAST_RETURN_IF_ERROR(FixOpenBatches(
        model, options.for_xla ? "XLA" : "the target '" + target.name + "'",
        shapes));
    if (target.Runs(OpCode::DYNAMIC_UPDATE_SLICE, Form::kInt8)) {
      for (Subgraph& graph : model.subgraphs) UpdateListsInPlace(graph);
    }
  }
  for (const auto& [subgraph, fixed] : shapes) {
    QCAST_RETURN_IF_ERROR(At(
        FixShapes(model, subgraph, fixed),
        options.input_shapes.empty() ? "fixing the shapes" : "--input-shape"));
  }
  Optimize(model, {.for_int16 = options.activations.bits() == 16,
                   .integer_only = options.integer_only ||
                                   !options.target.Has(Form::kFloat),
                   .target = options.target});
  return absl::OkStatus();
}

absl::StatusOr<Model> PrepareGraph(Model model, const GraphOptions& options,
                                   Stage stage) {
  QCAST_RETURN_IF_ERROR(Normalize(model));
  if (stage != Stage::kNormalized) {
    QCAST_RETURN_IF_ERROR(OptimizeGraph(model, options));
  }
  return model;
}

absl::Status PrepareOutput(const LoadedModel& source, Emit emit,
                           GraphOptions& options) {
  QCAST_RETURN_IF_ERROR(CheckRewritable(source.model));
  options.for_xla =
      IsStablehlo(emit) && source.model.extras.As<StablehloSource>() == nullptr;
  if (!IsStablehlo(emit)) return CheckNoneKept(source.model);
  options.target.companion = nullptr;  // No phone's GPU is to run it.
  return absl::OkStatus();
}

absl::Status Package(Model& model, const LoadedModel& source, Emit emit,
                     Quantized& result, const MlirOptions& mlir) {
  RemoveLoopCopies(model);
  Finalize(model, source.model);
  QCAST_RETURN_IF_ERROR(Verify(model));
  if (emit == Emit::kMlir) {
    result.pieces = {Buffer::Own(ToMlir(model, mlir))};
  } else if (IsStablehlo(emit)) {
    QCAST_ASSIGN_OR_RETURN(result.pieces, ToStablehlo(model));
  } else {
    QCAST_ASSIGN_OR_RETURN(result.pieces, SerializeModel(model));
  }
  const uint64_t size = TotalSize(result.pieces);
  result.summary.source_size_bytes = source.size();
  result.summary.model = DescribeModel(model, static_cast<int64_t>(size));
  return absl::OkStatus();
}

}  // namespace qcast
