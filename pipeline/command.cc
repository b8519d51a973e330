#include "pipeline/command.h"

#include <algorithm>
#include <filesystem>
#include <new>
#include <utility>

#include "base/interrupt.h"
#include "calibrate/ranges_file.h"
#include "data/npy.h"
#include "kernels/gpu/session.h"
#include "pipeline/c_array.h"
#include "pipeline/json.h"
#include "pipeline/load.h"
#include "pipeline/outputs.h"
#include "pipeline/placement.h"
#include "pipeline/report.h"
#include "report/text/text.h"
#include "targets/profile.h"
#include "targets/runtime_version.h"

namespace qcast {
namespace {

InputFile File(const Request& request, const std::string& path) {
  return {path, request.options.contents};
}

absl::Status ApplyTarget(Request& request) {
  QuantizeOptions& options = request.options;
  if (request.target) {
    QCAST_ASSIGN_OR_RETURN(options.graph.target,
                           LoadTarget(File(request, *request.target)));
  }
  if (request.runtime_version) {
    QCAST_RETURN_IF_ERROR(
        CapVersions(*request.runtime_version, options.graph.target));
  }
  options.run.runtime = options.graph.target.runtime;
  options.run.keeps_device = request.device != DeviceChoice::kAuto;
  if (request.device == DeviceChoice::kReference) {
    options.run.device = Device::kReference;
  }
  return absl::OkStatus();
}

// A file named .mlir gets StableHLO, unless --emit asks for the `tfl` dialect.
void ChooseFormat(Request& request) {
  Emit& emit = request.options.emit;
  if (std::filesystem::path(request.output).extension() != ".mlir" ||
      (request.command != Command::kQuantize &&
       request.command != Command::kOptimize)) {
    return;
  }
  if (!request.options.given.contains("emit") && emit == Emit::kTflite) {
    emit = Emit::kStablehlo;
  }
  if (emit == Emit::kQdq) emit = Emit::kStablehloQdq;
}

// Unasked, only calibration takes the GPU: `run` is there to be exact.
absl::Status ChooseGpu(Request& request) {
  using enum gpu::Session::Use;
  std::shared_ptr<gpu::Session>& session = request.options.run.gpu;
  if (request.device == DeviceChoice::kGpu) {
    if (request.command == Command::kCompare) {
      return absl::FailedPreconditionError(
          "compare does not run on the GPU. Leave out --device gpu.");
    }
    session = std::make_shared<gpu::Session>(kAlways);
    return session->IsAvailable().status();
  }
  if (request.device == DeviceChoice::kAuto &&
      request.command != Command::kRun) {
    session = std::make_shared<gpu::Session>(kIfFaster);
  }
  return absl::OkStatus();
}

void NoteWritten(const std::string& path, const std::string& what,
                 Outcome& outcome) {
  absl::StrAppend(&outcome.text, "Wrote ", Printable(path), ": ", what, "\n");
}

void AddFile(OutputFile file, const std::string& what, Outcome& outcome) {
  NoteWritten(file.path, what, outcome);
  outcome.other_files.push_back(std::move(file));
}

void AddReport(const Request& request, const Summary& summary,
               const std::string& model, Outcome& outcome) {
  outcome.summary = summary;
  if (request.html.empty()) return;
  const std::string title = std::filesystem::path(model).filename();
  AddFile({request.html, {Buffer::Own(ToHtml(summary, title))}}, "the report",
          outcome);
}

absl::StatusOr<Outcome> DoQuantize(const Request& request) {
  const QuantizeOptions& options = request.options;
  const std::string& output = request.output;
  QCAST_ASSIGN_OR_RETURN(const Quantized made,
                         QuantizeModel(request.model_file(), options));
  Outcome outcome = {.products = {{output, made.pieces}},
                     .text = options.emit == Emit::kMlir
                                 ? SizeLine(made.summary, output)
                                 : ToText(made.summary, output),
                     .json = ToJson(made.summary),
                     .warnings = made.summary.warnings};
  if (options.emit == Emit::kC) {
    QCAST_ASSIGN_OR_RETURN(
        outcome.products,
        EncodeCArray(made.pieces, made.summary.model, output));
    NoteWritten(outcome.products[1].path, "its header", outcome);
  }
  AddReport(request, made.summary, output, outcome);
  if (!request.saved_recipe.empty()) {
    AddFile({request.saved_recipe, {Buffer::Own(made.recipe)}}, "the recipe",
            outcome);
  }
  return outcome;
}

absl::StatusOr<Outcome> DoOptimize(const Request& request) {
  QCAST_ASSIGN_OR_RETURN(
      const Quantized made,
      OptimizeModel(request.model_file(), request.options.graph,
                    request.options.emit));
  return Outcome{.products = {{request.output, made.pieces}},
                 .text = SizeLine(made.summary, request.output),
                 .warnings = made.summary.warnings};
}

absl::StatusOr<Outcome> DoCalibrate(const Request& request) {
  const QuantizeOptions& options = request.options;
  QCAST_ASSIGN_OR_RETURN(
      const Calibrated made,
      CalibrateModel(request.model_file(),
                     {options.run, options.graph, options.effort}));
  const Calibration& calibration = made.calibration;
  QCAST_ASSIGN_OR_RETURN(const std::vector<OutputFile> files,
                         EncodeRanges(calibration, request.output));
  Outcome outcome = {.products = files, .warnings = made.warnings};
  NoteWritten(files[0].path,
              absl::StrCat("the ranges of ", calibration.tensors.size(),
                           " tensors over ", calibration.samples, " samples"),
              outcome);
  if (files.size() > 1) {
    NoteWritten(
        files[1].path,
        absl::StrCat(calibration.reservoir.samples().size(),
                     " of your samples, as a reservoir. Share it only if "
                     "you may share the data."),
        outcome);
  }
  return outcome;
}

absl::StatusOr<Outcome> DoCompare(const Request& request) {
  QCAST_ASSIGN_OR_RETURN(
      const Summary summary,
      CompareModels(request.model_file(),
                    File(request, request.quantized_model),
                    {request.options.run, request.options.labels,
                     request.options.metric}));
  Outcome outcome = {.text = ToText(*summary.check),
                     .json = ToJson(*summary.check),
                     .warnings = summary.warnings};
  AddReport(request, summary, request.quantized_model, outcome);
  return outcome;
}

absl::StatusOr<Outcome> DoRun(const Request& request) {
  Outcome outcome = {
      .text = absl::StrCat("Wrote ", Printable(request.output), "\n")};
  QCAST_ASSIGN_OR_RETURN(
      const std::vector<Tensor> arrays,
      RunModel(request.model_file(), request.options.run, &outcome.warnings));
  outcome.arrays = arrays;
  if (request.output.empty()) return outcome;
  QCAST_ASSIGN_OR_RETURN(const std::vector<Buffer> archive, EncodeNpz(arrays));
  outcome.products.push_back({request.output, archive});
  for (const Tensor& array : arrays) {
    absl::StrAppend(&outcome.text, "  ", Printable(array.name), ": ",
                    ToString(array.type), " ", ToString(array.shape), "\n");
  }
  return outcome;
}

absl::StatusOr<Outcome> DoTarget(const Request& request) {
  QCAST_ASSIGN_OR_RETURN(const std::string text, ReadProfile(*request.target));
  return Outcome{.text = text};
}

absl::StatusOr<Outcome> DoInspect(const Request& request) {
  if (request.target && (request.placement || request.mlir))
    return UsageError("--target does not go with --placement or --mlir");
  if (request.mlir && (request.placement || !request.json.empty()))
    return UsageError("--mlir does not go with --placement or --json");
  if (request.placement) {
    QCAST_ASSIGN_OR_RETURN(const PlacementInfo info,
                           InspectPlacement(request.model_file()));
    return Outcome{.text = ToText(info), .json = ToJson(info)};
  }
  if (request.mlir) {
    QCAST_ASSIGN_OR_RETURN(const std::string text,
                           ModelToMlir(request.model_file()));
    return Outcome{.text = text};
  }
  const Target* target = request.target || request.runtime_version
                             ? &request.options.graph.target
                             : nullptr;
  QCAST_ASSIGN_OR_RETURN(const ModelInfo info,
                         InspectModel(request.model_file(), target));
  return Outcome{.text = ToText(info), .json = ToJson(info)};
}

absl::StatusOr<Outcome> Execute(const Request& request) {
  switch (request.command) {
    case Command::kQuantize:
      return DoQuantize(request);
    case Command::kOptimize:
      return DoOptimize(request);
    case Command::kCalibrate:
      return DoCalibrate(request);
    case Command::kCompare:
      return DoCompare(request);
    case Command::kRun:
      return DoRun(request);
    case Command::kTarget:
      return DoTarget(request);
    case Command::kInspect:
      break;
  }
  return DoInspect(request);
}

// Data seldom has the weights, so a model that takes them fails on that.
absl::StatusOr<Outcome> ExecuteWithHint(const Request& request) {
  absl::StatusOr<Outcome> outcome = Execute(request);
  if (!absl::IsInvalidArgument(outcome.status()) || !request.params.empty()) {
    return outcome;
  }
  const absl::StatusOr<LoadedModel> source = ReadModel(request.model_file());
  const std::string hint = source.ok() ? ParamsHint(*source) : "";
  if (hint.empty()) return outcome;
  return Invalid(outcome.status().message(), " Also, ", hint);
}

}  // namespace

absl::StatusOr<Outcome> RunCommand(Request request) try {
  ChooseFormat(request);
  QCAST_RETURN_IF_ERROR(ApplyTarget(request));
  QCAST_RETURN_IF_ERROR(CheckOutputs(request));
  QCAST_RETURN_IF_ERROR(ChooseGpu(request));
  QCAST_ASSIGN_OR_RETURN(Outcome outcome, ExecuteWithHint(request));
  if (const auto& session = request.options.run.gpu) {
    session->MoveWarningsTo(outcome.warnings);
    if (!session->worked_on().empty()) {
      absl::StrAppend(&outcome.text, "Used the GPU: ", session->worked_on(),
                      "\n");
    }
  }
  if (request.json == kStandardOutput) {
    outcome.text = outcome.json;
  } else if (!request.json.empty()) {
    outcome.other_files.push_back({request.json, {Buffer::Own(outcome.json)}});
  }
  QCAST_RETURN_IF_ERROR(CheckInterrupt());
  std::vector<OutputFile> files;
  if (!request.output.empty()) files = outcome.products;
  std::ranges::copy(outcome.other_files, std::back_inserter(files));
  QCAST_RETURN_IF_ERROR(WriteFiles(files));
  return outcome;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(
      "out of memory. Check the model's shapes, or use a larger machine.");
}

}  // namespace qcast
