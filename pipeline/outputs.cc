#include "pipeline/outputs.h"

#include <algorithm>
#include <filesystem>

#include "base/os/process.h"
#include "calibrate/ranges_file.h"
#include "data/file_source.h"
#include "data/text/documents.h"
#include "pipeline/c_array.h"
#include "pipeline/recipe_file.h"

namespace qcast {
namespace {

// With the files that those on the command line bring along.
std::vector<std::string> Inputs(const Request& request) {
  const QuantizeOptions& options = request.options;
  std::vector<std::string> inputs = RecipeFiles(options.recipe);
  inputs.insert(
      inputs.end(),
      {request.model, request.quantized_model, request.params, options.labels,
       options.metric.vocabulary, options.metric.anchors,
       options.run.data.tokenizer, request.target.value_or("")});
  for (const std::string& path : options.ranges) {
    inputs.insert(inputs.end(), {path, ReservoirPath(path)});
  }
  for (const std::string& given : options.run.data.paths) {
    // A signature and an input may come before the path.
    for (size_t start = 0; start <= given.size(); ++start) {
      if (start > 0 && given[start - 1] != ':' && given[start - 1] != '=') {
        continue;
      }
      if (!InputFile(given.substr(start)).exists()) continue;
      std::ranges::copy(
          ListFiles(given.substr(start)).value_or(std::vector<std::string>()),
          std::back_inserter(inputs));
      // Beside other samples, such files are notes.
      if (ListFiles(given.substr(start)).value_or(inputs).empty())
        std::ranges::copy(ListTextFiles(given.substr(start)),
                          std::back_inserter(inputs));
    }
  }
  return inputs;
}

absl::Status CheckExtension(const Request& request) {
  const std::filesystem::path extension =
      std::filesystem::path(request.output).extension();
  const bool is_c = HeaderPath(request.output).ok() || extension == ".h" ||
                    extension == ".hpp";
  const Emit emit = request.options.emit;
  if (extension == ".tflite" && IsStablehlo(emit)) {
    return UsageError(request.output,
                      " would hold StableHLO text. Name it .mlir instead.");
  }
  if (is_c ? emit == Emit::kC
           : extension != ".mlir" || emit == Emit::kMlir || IsStablehlo(emit)) {
    return absl::OkStatus();
  }
  return UsageError(
      request.output, " would not hold ", is_c ? "C" : "MLIR", ". ",
      request.command == Command::kQuantize
          ? absl::StrCat("Give --emit ", is_c ? "c" : "stablehlo or mlir",
                         ", or choose")
          : "Choose",
      " another name.");
}

absl::StatusOr<std::vector<std::string>> Outputs(const Request& request) {
  std::vector<std::string> outputs = {
      request.output, request.html, request.saved_recipe,
      request.json == kStandardOutput ? "" : request.json};
  if (request.options.emit == Emit::kC) {
    QCAST_ASSIGN_OR_RETURN(outputs.emplace_back(), HeaderPath(request.output));
  }
  if (request.command == Command::kCalibrate && !request.output.empty()) {
    outputs.push_back(ReservoirPath(request.output));
  }
  std::erase(outputs, "");
  return outputs;
}

}  // namespace

absl::Status CheckOutputs(const Request& request) {
  QCAST_RETURN_IF_ERROR(CheckExtension(request));
  QCAST_ASSIGN_OR_RETURN(const std::vector<std::string> outputs,
                         Outputs(request));
  const std::vector<std::string> inputs =
      std::ranges::any_of(outputs,
                          [](const InputFile& file) { return file.exists(); })
          ? Inputs(request)
          : std::vector<std::string>();
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    const auto is_same = [&](const std::string& other) {
      return IsSameFile(*output, other);
    };
    QCAST_REQUIRE(std::none_of(outputs.begin(), output, is_same) &&
                      !(InputFile(*output).exists() &&
                        std::ranges::any_of(inputs, is_same)),
                  "cannot write ", *output,
                  ": this command also uses that file. Choose another name.");
    const bool is_printed = IsStandardOutput(*output);
    QCAST_REQUIRE(!IsStandardError(*output) &&
                      !(is_printed && request.json == kStandardOutput),
                  "cannot write ", *output,
                  ": this command also prints to it. Choose another name.");
    QCAST_REQUIRE(!is_printed || request.command != Command::kCalibrate,
                  "cannot write ", *output,
                  ": the samples go into a file beside it. Name a file.");
    QCAST_RETURN_IF_ERROR(CheckWritable(*output));
  }
  return request.options.emit == Emit::kC ? CheckHeaderIsOurs(request.output)
                                          : absl::OkStatus();
}

}  // namespace qcast
