#include "cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <iostream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/values.h"
#include "pipeline/option_names.h"

namespace qcast::cli {
namespace {

constexpr const char* kSimulatedTarget =
    "micro, npu: TFLite Micro's arithmetic, on --device reference";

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
  quantize llm.tflite --weights int4 --block 32 --data tokens.npz -o out.tflite

Exit status: 0 done; 1 bad model, bad data, a ruined result, an unmet budget or
a failed write; 2 bad usage.)";

// Declares the flags of one command.
class Flags {
 public:
  Flags(CLI::App& app, Arguments& arguments)
      : app_(app), arguments_(arguments), options_(arguments.options) {}

  void Quantize() {
    app_.description(
        "Turns a float .tflite model into a quantized one that LiteRT runs.");
    app_.footer(kOverview);
    Model();
    Output("The quantized model");
    Json("Also write the summary as JSON; - prints it");
    Html("--report");
    Choice("--emit", options_.emit,
           {{"tflite", Emit::kTflite},
            {"qdq", Emit::kQdq},
            {"mlir", Emit::kMlir},
            {"c", Emit::kC}},
           "qdq: float operators between cast pairs; mlir: text; c: an array "
           "and its header");
    Choice("--stage", options_.stage,
           {{"fused", Stage::kFused},
            {"normalized", Stage::kNormalized},
            {"optimized", Stage::kOptimized},
            {"calibrated", Stage::kCalibrated},
            {"casts", Stage::kCasts}},
           "The step after which --emit mlir prints");
    group_ = "Precision (the first value is the default)";
    Choice("--mode", options_.mode, ModeNames(),
           "static needs data or ranges; without them, dynamic");
    Graph();
    Choice("--weights", options_.weights.bits, WeightNames(),
           "The type of integer weights");
    Count("--block", options_.weights.block,
          "A scale for each N weights of a row, for int4 and int2");
    Each("--max-size", "SIZE",
         "Such as 90MB, or 0.17 of the source; spare bytes buy int8",
         [this](const std::string& text) {
           options_.max_size = Size("--max-size", text);
         });
    Each("--recipe", "FILE", "ai-edge-quantizer's JSON, or a saved recipe",
         [this](const std::string& path) { options_.recipe = path; });
    Each("--save-recipe", "FILE", "Also write a recipe that repeats this run",
         [this](const std::string& path) { arguments_.saved_recipe = path; });
    Target("The runtime or chip that is to run the model");
    Choice("--granularity", options_.weights.granularity, GranularityNames(),
           "A weight scale for each channel, or one for all");
    Choice("--io", options_.io, IoNames(),
           "The type of the model's inputs and outputs; int8 for micro and npu")
        ->each([this](const std::string& type) {
          options_.float_io = type == "float";
        });
    Each("--input-range", "[INPUT=]LO,HI",
         "Pin an input's range, such as 0,255",
         [this](const std::string& text) {
           const auto [input, value] = Named(text);
           const std::vector<float> ends =
               Numbers<float>("--input-range", value);
           if (ends.size() != 2) {
             throw CLI::ValidationError("--input-range",
                                        "give two numbers, LO,HI");
           }
           options_.input_ranges.push_back({input, {ends[0], ends[1]}});
         });
    Each("--keep-float", "REGEX",
         "Spare operators by type or output name; repeatable",
         [this](const std::string& pattern) {
           options_.keep_float.push_back(pattern);
         });
    app_.add_flag("--strict", options_.strict,
                  "Integer operators only; refuse if that cannot be")
        ->group(group_);
    group_ = "Accuracy budget: raises the layers most to blame until it is met";
    Each("--min-sqnr", "DB",
         "The least SQNR of every output; 0 turns off the floor of 15",
         [this](const std::string& text) {
           options_.min_sqnr = Amount("--min-sqnr", text);
         });
    Each("--max-drop", "POINTS", "The most top-1 may lose; needs --labels",
         [this](const std::string& text) {
           options_.max_drop = Amount("--max-drop", text);
         });
    Labels();
    group_ = "Calibration";
    Effort();
    Choice("--estimator", options_.estimator, EstimatorNames(),
           "How a tensor's range follows from its values");
    Each("--ranges", "FILE", "From `quantize calibrate`; repeat to merge",
         [this](const std::string& path) { options_.ranges.push_back(path); });
    Data();
  }

  void Calibrate() {
    app_.description(
        "Collects the ranges of a model's tensors, for `quantize --ranges`.");
    Model();
    Output("The ranges file; some samples are saved beside it");
    Effort();
    Each("--shard", "I/N", "Read only part I, from 0, of N",
         [this](const std::string& text) {
           const std::vector<int> parts = Numbers<int>("--shard", text, '/');
           if (parts.size() != 2 || parts[0] < 0 || parts[0] >= parts[1]) {
             throw CLI::ValidationError("--shard",
                                        "give I/N, with I from 0 to N-1");
           }
           options_.run.data.shard = {parts[0], parts[1]};
         });
    Graph();
    Target("As in the main job, which may replace operators for it");
    app_.add_flag("--strict", options_.graph.integer_only, "The same")
        ->group(group_);
    Data()->required();
  }

  void Compare() {
    app_.description(
        "Runs a float model and a quantized one, and shows how they differ.");
    app_.add_option("FLOAT", arguments_.model, "The float .tflite model")
        ->required()
        ->type_name("");
    app_.add_option("QUANTIZED", arguments_.quantized_model,
                    "A model made from it")
        ->required()
        ->type_name("");
    Labels();
    Html("--html");
    Json("Also write the result as JSON; - prints it");
    Target(kSimulatedTarget);
    Data()->required();
  }

  void Inspect() {
    app_.description("Describes a model's interface and operators.");
    Model();
    CLI::Option* json = app_.add_option("--json", arguments_.json,
                                        "Print JSON, or write it to FILE")
                            ->type_name("[FILE]")
                            ->expected(0, 1);
    CLI::Option* target = Target("Say which operators would not run there");
    CLI::Option* placement =
        app_.add_flag("--placement", arguments_.placement,
                      "Show what calibration would run on a GPU, and why")
            ->excludes(target);
    app_.add_flag("--mlir", arguments_.mlir, "Print the graph as MLIR")
        ->excludes(json, target, placement);
    app_.final_callback([&arguments = arguments_, json] {
      // In `inspect --json MODEL` the flag has taken the model for its file.
      if (arguments.model.empty()) std::swap(arguments.model, arguments.json);
      if (arguments.model.empty()) throw CLI::RequiredError("MODEL");
      if (json->count() > 0 && arguments.json.empty()) {
        arguments.json = kStandardOutput;
      }
    });
    app_.get_option("MODEL")->required(false);
  }

  void Run() {
    app_.description(
        "Runs a float or quantized model, and saves its raw outputs by name.");
    Model();
    Output("The .npz of outputs");
    Target(kSimulatedTarget);
    Data()->required();
  }

  void Optimize() {
    app_.description("Simplifies a model without quantizing it.");
    Model();
    Output("The simplified model");
    Graph();
  }

  void PrintTarget() {
    app_.description(
        "Prints a target's profile, to copy, edit and give to --target.");
    app_.add_option("NAME", arguments_.target,
                    "litert, micro or npu; or a file, which is checked")
        ->required()
        ->type_name("");
  }

 private:
  template <typename T>
  CLI::Option* Choice(const std::string& flag, T& target,
                      const ValueNames<T>& choices, const std::string& help) {
    const std::string names = absl::StrJoin(
        choices, "|",
        [](std::string* out, const auto& choice) { *out += choice.first; });
    return Each(flag, names, help, [=, &target](const std::string& name) {
      const auto choice =
          std::ranges::find(choices, name, &std::pair<std::string, T>::first);
      if (choice == choices.end()) {
        throw CLI::ValidationError(
            flag, absl::StrCat("'", name, "' is not one of ", names));
      }
      target = choice->second;
    });
  }

  // A flag that takes one value each time that it is given.
  CLI::Option* Each(const std::string& flag, const std::string& value,
                    const std::string& help,
                    const std::function<void(const std::string&)>& take) {
    const auto take_all =
        [=, &given = options_.given](const CLI::results_t& values) {
          given.insert(flag.substr(2));
          std::ranges::for_each(values, take);
          return true;
        };
    return app_.add_option(flag, CLI::callback_t(take_all), help)
        ->type_name(value)
        ->take_all()
        ->group(group_);
  }

  template <typename T>
  void Count(const std::string& flag, T& target, const std::string& help) {
    Each(flag, "N", help, [flag, &target](const std::string& text) {
      if (!absl::SimpleAtoi(text, &target) || target < 1) {
        throw CLI::ValidationError(flag, "give a whole number above zero");
      }
    });
  }

  void Model() {
    app_.add_option("MODEL", arguments_.model, "A .tflite or .litertlm model")
        ->required()
        ->type_name("");
  }

  void Output(const std::string& help) {
    app_.add_option("-o,--output", arguments_.output, help)
        ->required()
        ->transform([](const std::string& path) -> std::string {
          return path == kStandardOutput ? "/dev/stdout" : path;
        })
        ->type_name("FILE");
  }

  CLI::Option* Target(const std::string& help) {
    return Each("--target", "litert|micro|npu|FILE", help,
                [this](const std::string& name) { arguments_.target = name; });
  }

  void Json(const std::string& help) {
    app_.add_option("--json", arguments_.json, help)->type_name("FILE");
  }

  void Html(const std::string& flag) {
    Each(flag, "FILE", "Also write a report, as one HTML page",
         [this](const std::string& path) {
           arguments_.html = path;
           options_.report = true;
         });
  }

  void Labels() {
    Each("--labels", "PATH",
         "The samples' classes: .npy, CSV, or a folder of class folders",
         [this](const std::string& path) { options_.labels = path; });
  }

  void Effort() {
    Choice("--effort", options_.effort, EffortNames(),
           "fast: min/max and rounding to nearest; max: slower, more exact");
  }

  void Graph() {
    Choice("--activations", options_.graph.activations, ActivationNames(),
           "int16 is more exact, and slower to run");
    Each("--input-shape", "[INPUT=]N,H,W,C",
         "Fix a dynamic shape, for compilers that need it",
         [this](const std::string& text) {
           const auto [input, value] = Named(text);
           options_.graph.input_shapes.push_back(
               {input, Numbers<int>("--input-shape", value)});
         });
  }

  void Formats(DataOptions& data) {
    FormatOptions& format = data.format;
    Choice("--resize", format.resize,
           {{"stretch", Resize::kStretch},
            {"crop", Resize::kCrop},
            {"letterbox", Resize::kLetterbox}},
           "How a picture comes to the input's size");
    app_.add_flag("--bgr", format.bgr, "Give pictures as BGR, not RGB")
        ->group(group_);
    Count("--sample-rate", format.sample_rate,
          "Resample sounds to N Hz. Default: the metadata's");
    ValueNames<std::optional<ElementType>> types;
    using enum ElementType;
    for (const ElementType type : {FLOAT32, FLOAT16, FLOAT64, INT8, UINT8,
                                   INT16, UINT16, INT32, INT64}) {
      types.emplace_back(ToString(type), type);
    }
    Choice("--raw-type", format.raw_type, types,
           "Of the values in .bin files, such as uint8. Default: the input's")
        ->type_name("TYPE");
    Each("--columns", "C[,C...]",
         "Of a CSV: headings, numbers from 1, or ranges such as 2-5",
         [&format](const std::string& text) {
           for (const auto column : absl::StrSplit(text, ',')) {
             format.columns.emplace_back(absl::StripAsciiWhitespace(column));
           }
         });
    Choice("--decimal", format.decimal, {{"point", '.'}, {"comma", ','}},
           "For a CSV whose numbers, such as 1,234, leave it open");
    app_.add_flag(
            "--skip-unreadable", data.skip_unreadable,
            "Name and leave out the files of a folder that cannot be read")
        ->group(group_);
  }

  void Scale(const std::string& flag, std::vector<float> Normalization::* list,
             const std::string& help) {
    Each(flag, "[INPUT=]X[,X...]", help,
         [flag, list, &data = options_.run.data](const std::string& text) {
           const auto [input, value] = Named(text);
           Normalization& own = input.empty()
                                    ? data.normalization
                                    : data.input_normalizations[input];
           own.*list = Numbers<float>(flag, value);
           if (std::ranges::count(own.std, 0.0F) > 0) {
             throw CLI::ValidationError(flag, "it cannot be zero");
           }
         });
  }

  CLI::Option* Data() {
    group_ = "Data";
    DataOptions& data = options_.run.data;
    CLI::Option* paths =
        Each("--data", "[SIGNATURE:][INPUT=]PATH",
             ".npy, .npz, .csv, .bin, or a folder of pictures, sounds, .npy or "
             ".bin; repeatable",
             [&data](const std::string& path) { data.paths.push_back(path); });
    Scale("--mean", &Normalization::mean,
          "input = (value - mean) / std; one, or one per channel");
    Scale("--std", &Normalization::std,
          "See --mean. Pixels need one of them; 1 leaves them raw");
    Formats(data);
    Count("--samples", data.max_samples,
          "Use only N, spread over the whole set");
    app_.add_flag("--keep-state", data.state.keep,
                  "Carry variables and LSTM state from sample to sample")
        ->group(group_);
    Each("--feed", "OUTPUT=INPUT",
         "Feed an output to the next sample's input; repeatable",
         [&data](const std::string& text) {
           const auto [output, input] = Named(text);
           if (output.empty() || input.empty()) {
             throw CLI::ValidationError("--feed", "give OUTPUT=INPUT");
           }
           data.state.feedback.push_back({output, input});
         });
    Count("--threads", options_.run.parallel.threads,
          "Default: all cores. The result is the same");
    Choice("--device", arguments_.device,
           {{"auto", DeviceChoice::kAuto},
            {"cpu", DeviceChoice::kCpu},
            {"gpu", DeviceChoice::kGpu},
            {"reference", DeviceChoice::kReference}},
           "auto: a GPU if that pays; reference: plain loops, slow");
    return paths;
  }

  CLI::App& app_;
  Arguments& arguments_;
  QuantizeOptions& options_;
  std::string group_ = "Options";
};

struct Subcommand {
  const char* name;
  Command command;
  void (Flags::*declare)();
};

constexpr Subcommand kMainJob = {"", Command::kQuantize, &Flags::Quantize};
constexpr Subcommand kSubcommands[] = {
    {"calibrate", Command::kCalibrate, &Flags::Calibrate},
    {"compare", Command::kCompare, &Flags::Compare},
    {"inspect", Command::kInspect, &Flags::Inspect},
    {"run", Command::kRun, &Flags::Run},
    {"optimize", Command::kOptimize, &Flags::Optimize},
    {"target", Command::kTarget, &Flags::PrintTarget}};

}  // namespace

absl::Status ParseArguments(int count, const char* const* words,
                            Arguments& arguments) {
  const Subcommand* chosen = &kMainJob;
  for (const Subcommand& subcommand : kSubcommands) {
    if (count > 1 && std::string_view(words[1]) == subcommand.name) {
      chosen = &subcommand;
    }
  }
  const int skipped = chosen == &kMainJob ? 0 : 1;
  const std::string name =
      absl::StrCat("quantize", skipped == 0 ? "" : " ", chosen->name);
  CLI::App app("", name);
  app.get_formatter()->column_width(36);
  app.set_version_flag("--version", QCAST_VERSION,
                       "Print the version and exit");
  arguments.command = chosen->command;
  Flags flags(app, arguments);
  (flags.*chosen->declare)();
  try {
    app.parse(count - skipped, words + skipped);
  } catch (const CLI::CallForHelp&) {
    arguments.help = app.help();
  } catch (const CLI::CallForVersion&) {
    arguments.help = "quantize " QCAST_VERSION "\n";
  } catch (const CLI::ParseError& error) {
    if (count == 1) std::cerr << app.help();
    return absl::FailedPreconditionError(
        absl::StrCat(error.what(), ". See `", name, " --help`."));
  }
  return absl::OkStatus();
}

}  // namespace qcast::cli
