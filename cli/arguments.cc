#include "cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <iostream>

#include "pipeline/option_table.h"

namespace qcast::cli {
namespace {

constexpr const char* kOverview = R"(Other commands, each with its own --help:
  quantize calibrate MODEL --data D -o ranges.json   collect statistics only
  quantize compare FLOAT QUANTIZED --data D          show what quantizing cost
  quantize inspect MODEL                             describe any model
  quantize run MODEL --data D -o outputs.npz         run a float or quantized model
  quantize optimize MODEL -o OUT                     simplify, and keep float
  quantize target NAME                               print a target's profile

Examples:
  quantize model.tflite --data samples.npz -o model_int8.tflite
  quantize model.tflite --data photos/ --mean 127.5 --std 127.5 --io uint8 -o out.tflite
  quantize model.tflite --data samples.npz --target micro --emit c -o model.cc
  quantize model.tflite -o out.tflite                without data: dynamic range
  quantize model.mlir --data samples.npz -o out.mlir   StableHLO in and out
  quantize llm.tflite --weights int4 --block 32 --data tokens.npz -o out.tflite

Exit status: 0 done; 1 bad model, bad data, a ruined result, an unmet budget or
a failed write; 2 bad usage.)";

CLI::Option* AddPositional(CLI::App& app, const char* name, auto& value,
                           const char* help) {
  return app.add_option(name, value, help)->required()->type_name("");
}

void AddPositionals(CLI::App& app, Request& request) {
  if (request.command == Command::kTarget) {
    AddPositional(app, "NAME", request.target,
                  "litert, gpu, qualcomm, mediatek, edgetpu, micro or npu; or "
                  "a file, which is checked");
  } else if (request.command == Command::kCompare) {
    AddPositional(app, "FLOAT", request.model, "The float model");
    AddPositional(app, "QUANTIZED", request.quantized_model,
                  "A model made from it");
  } else {
    AddPositional(app, "MODEL", request.model,
                  "A .tflite, .mlir, .litertlm or .task file");
  }
}

void AddFlag(CLI::App& app, const Option& option) {
  const std::string flag =
      (option.name == "output" ? "-o,--" : "--") + option.name;
  const auto set = [&option](const OptionValue& value) {
    const absl::Status status = option.set(value);
    if (!status.ok()) throw CLI::ValidationError(std::string(status.message()));
  };
  if (option.syntax.empty()) {
    app.add_flag_callback(
           flag, [set] { set({}); }, option.help)
        ->group(option.group);
    return;
  }
  const CLI::callback_t set_each = [set](const CLI::results_t& texts) {
    for (const std::string& text : texts) set({.text = text});
    return true;
  };
  app.add_option(flag, set_each, option.help)
      ->type_name(option.syntax)
      ->group(option.group)
      ->required(option.is_required)
      // A second file would silently go unwritten.
      ->multi_option_policy(option.name == "output" || option.name == "json"
                                ? CLI::MultiOptionPolicy::Throw
                                : CLI::MultiOptionPolicy::TakeAll);
}

// In `inspect --json MODEL` the flag has taken the model for its file.
void MakeJsonFileOptional(CLI::App& app, Request& request) {
  const CLI::Option* json = app.get_option("--json")->expected(0, 1);
  app.get_option("MODEL")->required(false);
  app.final_callback([&request, json] {
    if (request.model.empty()) std::swap(request.model, request.json);
    if (request.model.empty()) throw CLI::RequiredError("MODEL");
    if (json->count() > 0 && request.json.empty())
      request.json = kStandardOutput;
  });
}

}  // namespace

absl::StatusOr<std::string> ParseArguments(int count, const char* const* words,
                                           Request& request) {
  const CommandName& command = FindCommand(count > 1 ? words[1] : "");
  request.command = command.command;
  const int skipped = request.command == Command::kQuantize ? 0 : 1;
  const std::string name =
      absl::StrCat("quantize", skipped == 0 ? "" : " ", command.name);
  CLI::App app(command.description, name);
  if (request.command == Command::kQuantize) app.footer(kOverview);
  app.get_formatter()->column_width(36);
  app.set_version_flag("--version", QCAST_VERSION,
                       "Print the version and exit");
  AddPositionals(app, request);
  const std::vector<Option> options = OptionsFor(request);
  for (const Option& option : options) AddFlag(app, option);
  if (request.command == Command::kInspect) MakeJsonFileOptional(app, request);
  try {
    app.parse(count - skipped, words + skipped);
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::CallForVersion&) {
    return "quantize " QCAST_VERSION "\n";
  } catch (const CLI::ParseError& error) {
    if (count == 1) std::cerr << app.help();
    return UsageError(error.what(), ". See `", name, " --help`.");
  }
  return "";
}

}  // namespace qcast::cli
