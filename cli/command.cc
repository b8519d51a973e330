#include "cli/command.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <new>
#include <utility>

#include "base/interrupt.h"
#include "calibrate/ranges_file.h"
#include "cli/outputs.h"
#include "cli/progress_bar.h"
#include "data/npy.h"
#include "kernels/gpu/session.h"
#include "pipeline/c_array.h"
#include "pipeline/json.h"
#include "pipeline/pipeline.h"
#include "pipeline/placement.h"
#include "pipeline/report.h"
#include "report/text/text.h"
#include "targets/profile.h"

namespace qcast::cli {
namespace {

absl::Status ApplyTarget(Arguments& arguments) {
  QuantizeOptions& options = arguments.options;
  if (arguments.target) {
    QCAST_ASSIGN_OR_RETURN(options.graph.target, LoadTarget(*arguments.target));
  }
  options.run.runtime = options.graph.target.runtime;
  options.run.keeps_device = arguments.device != DeviceChoice::kAuto;
  if (arguments.device == DeviceChoice::kReference) {
    options.run.device = Device::kReference;
  }
  return absl::OkStatus();
}

// Unasked, only calibration takes the GPU: `run` is there to be exact.
absl::Status ChooseGpu(Arguments& arguments) {
  using enum gpu::Session::Use;
  std::shared_ptr<gpu::Session>& session = arguments.options.run.gpu;
  if (arguments.device == DeviceChoice::kGpu) {
    if (arguments.command == Command::kCompare) {
      return absl::FailedPreconditionError(
          "compare does not run on the GPU. Leave out --device gpu.");
    }
    session = std::make_shared<gpu::Session>(kAlways);
    return session->IsAvailable().status();
  }
  if (arguments.device == DeviceChoice::kAuto &&
      arguments.command != Command::kRun) {
    session = std::make_shared<gpu::Session>(kIfFaster);
  }
  return absl::OkStatus();
}

// A further file, and the line that says what it is.
void AddFile(OutputFile file, const std::string& what, Result& result) {
  absl::StrAppend(&result.text, "Wrote ", Printable(file.path), ": ", what,
                  "\n");
  result.files.push_back(std::move(file));
}

void AddReport(const Arguments& arguments, const Summary& summary,
               const std::string& model, Result& result) {
  result.summary = summary;
  if (arguments.html.empty()) return;
  const std::string title = std::filesystem::path(model).filename();
  AddFile({arguments.html, {Buffer::Own(ToHtml(summary, title))}}, "the report",
          result);
}

absl::StatusOr<Result> DoQuantize(const Arguments& arguments) {
  const QuantizeOptions& options = arguments.options;
  const std::string& output = arguments.output;
  QCAST_ASSIGN_OR_RETURN(const Quantized made,
                         QuantizeModel(arguments.model, options));
  Result result = {.files = {{output, made.pieces}},
                   .text = options.emit == Emit::kMlir
                               ? SizeLine(made.summary, output)
                               : ToText(made.summary, output),
                   .json = ToJson(made.summary),
                   .warnings = made.summary.warnings};
  if (options.emit == Emit::kC) {
    QCAST_ASSIGN_OR_RETURN(
        const std::vector<OutputFile> files,
        EncodeCArray(made.pieces, made.summary.model, output));
    result.files[0] = files[0];
    AddFile(files[1], "its header", result);
  }
  AddReport(arguments, made.summary, output, result);
  if (!arguments.saved_recipe.empty()) {
    AddFile({arguments.saved_recipe, {Buffer::Own(made.recipe)}}, "the recipe",
            result);
  }
  return result;
}

absl::StatusOr<Result> DoOptimize(const Arguments& arguments) {
  QCAST_ASSIGN_OR_RETURN(
      const Quantized made,
      OptimizeModel(arguments.model, arguments.options.graph));
  return Result{.files = {{arguments.output, made.pieces}},
                .text = SizeLine(made.summary, arguments.output),
                .warnings = made.summary.warnings};
}

absl::StatusOr<Result> DoCalibrate(const Arguments& arguments) {
  const QuantizeOptions& options = arguments.options;
  QCAST_ASSIGN_OR_RETURN(
      const Calibrated made,
      CalibrateModel(arguments.model,
                     {options.run, options.graph, options.effort}));
  const Calibration& calibration = made.calibration;
  QCAST_ASSIGN_OR_RETURN(const std::vector<OutputFile> files,
                         EncodeRanges(calibration, arguments.output));
  Result result = {.warnings = made.warnings};
  AddFile(files[0],
          absl::StrCat("the ranges of ", calibration.tensors.size(),
                       " tensors over ", calibration.samples, " samples"),
          result);
  if (files.size() > 1) {
    AddFile(files[1],
            absl::StrCat(calibration.reservoir.samples().size(),
                         " of your samples, as a reservoir. Share it only if "
                         "you may share the data."),
            result);
  }
  return result;
}

absl::StatusOr<Result> DoCompare(const Arguments& arguments) {
  QCAST_ASSIGN_OR_RETURN(
      const Summary summary,
      CompareModels(arguments.model, arguments.quantized_model,
                    {arguments.options.run, arguments.options.labels}));
  Result result = {.text = ToText(*summary.check),
                   .json = ToJson(*summary.check),
                   .warnings = summary.warnings};
  AddReport(arguments, summary, arguments.quantized_model, result);
  return result;
}

absl::StatusOr<Result> DoRun(const Arguments& arguments) {
  Result result = {
      .text = absl::StrCat("Wrote ", Printable(arguments.output), "\n")};
  QCAST_ASSIGN_OR_RETURN(
      const std::vector<Tensor> arrays,
      RunModel(arguments.model, arguments.options.run, &result.warnings));
  QCAST_ASSIGN_OR_RETURN(const std::vector<Buffer> archive, EncodeNpz(arrays));
  result.files.push_back({arguments.output, archive});
  for (const Tensor& array : arrays) {
    absl::StrAppend(&result.text, "  ", Printable(array.name), ": ",
                    ToString(array.type), " ", ToString(array.shape), "\n");
  }
  return result;
}

absl::StatusOr<Result> DoTarget(const Arguments& arguments) {
  QCAST_ASSIGN_OR_RETURN(const std::string text,
                         ReadProfile(*arguments.target));
  return Result{.text = text};
}

absl::StatusOr<Result> DoInspect(const Arguments& arguments) {
  if (arguments.placement) {
    QCAST_ASSIGN_OR_RETURN(const PlacementInfo info,
                           InspectPlacement(arguments.model));
    return Result{.text = ToText(info), .json = ToJson(info)};
  }
  if (arguments.mlir) {
    QCAST_ASSIGN_OR_RETURN(const std::string text,
                           ModelToMlir(arguments.model));
    return Result{.text = text};
  }
  const Target* target =
      arguments.target ? &arguments.options.graph.target : nullptr;
  QCAST_ASSIGN_OR_RETURN(const ModelInfo info,
                         InspectModel(arguments.model, target));
  return Result{.text = ToText(info), .json = ToJson(info)};
}

absl::StatusOr<Result> Execute(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::kQuantize:
      return DoQuantize(arguments);
    case Command::kOptimize:
      return DoOptimize(arguments);
    case Command::kCalibrate:
      return DoCalibrate(arguments);
    case Command::kCompare:
      return DoCompare(arguments);
    case Command::kRun:
      return DoRun(arguments);
    case Command::kTarget:
      return DoTarget(arguments);
    case Command::kInspect:
      break;
  }
  return DoInspect(arguments);
}

absl::Status Print(const Result& result) {
  // A file that goes to standard output has that to itself.
  const bool is_taken = std::ranges::any_of(result.files, [](const auto& file) {
    return IsOpenAs(file.path, STDOUT_FILENO);
  });
  (is_taken ? std::cerr : std::cout) << result.text << std::flush;
  for (const std::string& warning : result.warnings) {
    std::cerr << "warning: " << Printable(warning) << "\n";
  }
  QCAST_REQUIRE(std::cout.good(), "cannot write to standard output");
  return absl::OkStatus();
}

absl::Status RunProgram(int count, const char* const* words) {
  Arguments arguments;
  QCAST_RETURN_IF_ERROR(ParseArguments(count, words, arguments));
  arguments.options.run.parallel.progress = MakeProgressBar();
  QCAST_ASSIGN_OR_RETURN(const Result result, RunCommand(std::move(arguments)));
  return Print(result);
}

}  // namespace

absl::StatusOr<Result> RunCommand(Arguments arguments) try {
  if (!arguments.help.empty()) return Result{.text = arguments.help};
  QCAST_RETURN_IF_ERROR(ApplyTarget(arguments));
  QCAST_RETURN_IF_ERROR(CheckOutputs(arguments));
  QCAST_RETURN_IF_ERROR(ChooseGpu(arguments));
  QCAST_ASSIGN_OR_RETURN(Result result, Execute(arguments));
  if (const auto& session = arguments.options.run.gpu) {
    session->MoveWarningsTo(result.warnings);
    if (!session->worked_on().empty()) {
      absl::StrAppend(&result.text, "Used the GPU: ", session->worked_on(),
                      "\n");
    }
  }
  if (arguments.json == kStandardOutput) {
    result.text = result.json;
  } else if (!arguments.json.empty()) {
    result.files.push_back({arguments.json, {Buffer::Own(result.json)}});
  }
  QCAST_RETURN_IF_ERROR(CheckInterrupt());
  QCAST_RETURN_IF_ERROR(WriteFiles(result.files));
  return result;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(
      "out of memory. Check the model's shapes, or use a larger machine.");
}

int Main(int count, const char* const* words) {
  // A file that grows past its limit is then an error, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  // Activations come and go by the megabyte. Handing each back to the system
  // would cost a third of the time in page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);

  const absl::Status status = RunProgram(count, words);
  if (status.ok()) return 0;
  std::cerr << ClearLine()
            << "error: " << Printable(std::string(status.message())) << "\n";
  return absl::IsFailedPrecondition(status) ? 2 : 1;
}

}  // namespace qcast::cli
