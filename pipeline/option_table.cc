#include "pipeline/option_table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "pipeline/option_names.h"

namespace qcast {
namespace {

using enum Command;

constexpr CommandName kCommands[] = {
    {kQuantize, "",
     "Turns a float .tflite or StableHLO model into a quantized one that "
     "LiteRT or XLA runs."},
    {kCalibrate, "calibrate",
     "Collects the ranges of a model's tensors, for `quantize --ranges`."},
    {kCompare, "compare",
     "Runs a float model and a quantized one, and shows how they differ."},
    {kInspect, "inspect", "Describes a model's interface and operators."},
    {kRun, "run",
     "Runs a float or quantized model, and saves its raw outputs by name."},
    {kOptimize, "optimize", "Simplifies a model without quantizing it."},
    {kTarget, "target",
     "Prints a target's profile, to copy, edit and give to --target."}};

// How an option's value is written, and where it goes.
struct Value {
  std::string syntax;
  Option::Setter set;
  bool is_required = false;
};

Value Required(Value value) {
  value.is_required = true;
  return value;
}

Value Switch(bool& field) {
  return {"", [&](const OptionValue& value) {
            field = value.numbers != std::vector{0.0};
            return absl::OkStatus();
          }};
}

template <typename Take>
Value Each(const char* syntax, Take take) {
  return {syntax, [take](const OptionValue& value) {
            QCAST_REQUIRE(value.numbers.empty() && value.name.empty(),
                          "give text");
            take(value.text);
            return absl::OkStatus();
          }};
}

Value Text(const char* syntax, auto& field) {
  return Each(syntax, [&](const std::string& text) { field = text; });
}

Value Texts(const char* syntax, std::vector<std::string>& list) {
  return Each(syntax, [&](const std::string& text) { list.push_back(text); });
}

template <typename T>
Value Choice(T& field, const ValueNames<T>& choices) {
  const std::string names = absl::StrJoin(
      choices, "|",
      [](std::string* out, const auto& choice) { *out += choice.first; });
  return {names, [=, &field](const OptionValue& value) {
            const auto choice = std::ranges::find(
                choices, value.text, &std::pair<std::string, T>::first);
            QCAST_REQUIRE(choice != choices.end(), "'", value.text,
                          absl::StrJoin(value.numbers, ","), "' is not one of ",
                          names);
            field = choice->second;
            return absl::OkStatus();
          }};
}

Value Count(auto& field) {
  return {"N", [&](const OptionValue& value) {
            const auto counts =
                value.Numbers<int>().value_or(std::vector<int>());
            QCAST_REQUIRE(counts.size() == 1 && counts[0] > 0,
                          "give a whole number above zero");
            field = counts[0];
            return absl::OkStatus();
          }};
}

Value Number(const char* syntax, std::optional<double>& field,
             absl::StatusOr<double> (OptionValue::*read)()
                 const = &OptionValue::Amount) {
  return {syntax, [&field, read](const OptionValue& value) {
            QCAST_ASSIGN_OR_RETURN(field, (value.*read)());
            return absl::OkStatus();
          }};
}

// Numbers that may be for one input.
template <typename T, typename Take>
Value ForAnInput(const char* syntax, Take take) {
  return {syntax, [take](const OptionValue& value) {
            const OptionValue named = value.Named();
            QCAST_ASSIGN_OR_RETURN(const std::vector<T> numbers,
                                   named.Numbers<T>());
            return take(named.name, numbers);
          }};
}

Value PortRange(const char* syntax, std::vector<ForInput<Range>>& ranges) {
  return ForAnInput<float>(
      syntax, [&](const std::string& port, const std::vector<float>& ends) {
        QCAST_REQUIRE(ends.size() == 2, "give two numbers, LO,HI");
        ranges.push_back({port, {ends[0], ends[1]}});
        return absl::OkStatus();
      });
}

Value InputShape(GraphOptions& graph) {
  return ForAnInput<int>("[INPUT=]N,H,W,C",
                         [&](const std::string& input, const Shape& shape) {
                           graph.input_shapes.push_back({input, shape});
                           return absl::OkStatus();
                         });
}

Value Scale(DataOptions& data, std::vector<float> Normalization::* list) {
  return ForAnInput<float>(
      "[INPUT=]X[,X...]", [&data, list](const std::string& input,
                                        const std::vector<float>& numbers) {
        Normalization& own = input.empty() ? data.normalization
                                           : data.input_normalizations[input];
        own.*list = numbers;
        QCAST_REQUIRE(std::ranges::count(own.std, 0.0F) == 0,
                      "it cannot be zero");
        return absl::OkStatus();
      });
}

Value Io(QuantizeOptions& options) {
  const Value choice = Choice(options.io, IoNames());
  return {choice.syntax, [choice, &options](const OptionValue& value) {
            options.float_io = value.text == "float";
            return choice.set(value);
          }};
}

Value ShardOf(DataOptions& data) {
  return {"I/N", [&](const OptionValue& value) {
            QCAST_ASSIGN_OR_RETURN(const auto parts, value.Numbers<int>('/'));
            QCAST_REQUIRE(
                parts.size() == 2 && parts[0] >= 0 && parts[0] < parts[1],
                "give I/N, with I from 0 to N-1");
            data.shard = {parts[0], parts[1]};
            return absl::OkStatus();
          }};
}

ValueNames<std::optional<MetricKind>> MetricNames() {
  ValueNames<std::optional<MetricKind>> names;
  using enum MetricKind;
  for (const MetricKind kind : {kTop1, kMap, kMiou, kKeypoints, kCosine, kWer})
    names.emplace_back(ToString(kind), kind);
  return names;
}

Value RawType(FormatOptions& format) {
  ValueNames<std::optional<ElementType>> types;
  using enum ElementType;
  for (const ElementType type :
       {FLOAT32, FLOAT16, FLOAT64, INT8, UINT8, INT16, UINT16, INT32, INT64}) {
    types.emplace_back(ToString(type), type);
  }
  return {"TYPE", Choice(format.raw_type, types).set};
}

Value Columns(FormatOptions& format) {
  return {"C[,C...]", [&](const OptionValue& value) {
            const std::string text =
                value.text + absl::StrJoin(value.numbers, ",");
            for (const auto column : absl::StrSplit(text, ','))
              format.columns.emplace_back(absl::StripAsciiWhitespace(column));
            return absl::OkStatus();
          }};
}

Value Feed(StateOptions& state) {
  return {"OUTPUT=INPUT", [&](const OptionValue& value) {
            const OptionValue named = value.Named();
            QCAST_REQUIRE(!named.name.empty() && !named.text.empty(),
                          "give OUTPUT=INPUT");
            state.feedback.push_back({named.name, named.text});
            return absl::OkStatus();
          }};
}

struct Row {
  const char* name;
  std::vector<Command> commands;
  Value value;
  const char* help;
};

struct Group {
  const char* title;
  std::vector<Row> rows;
};

std::vector<Group> Table(Request& request) {
  QuantizeOptions& options = request.options;
  GraphOptions& graph = options.graph;
  DataOptions& data = options.run.data;
  FormatOptions& format = data.format;
  const std::vector<Command> main = {kQuantize};
  const std::vector<Command> graphs = {kQuantize, kCalibrate, kOptimize};
  const std::vector<Command> runs = {kQuantize, kCalibrate, kCompare, kRun};
  const std::vector<Command> scores = {kQuantize, kCompare};
  const Value output = Required(Each("FILE", [&](const std::string& path) {
    request.output = path == kStandardOutput ? "/dev/stdout" : path;
  }));
  const Value html = Each("FILE", [&](const std::string& path) {
    request.html = path;
    options.report = true;
  });
  const Value target = Text("NAME|FILE", request.target);
  Value paths = Texts("[SIGNATURE:][INPUT=]PATH", data.paths);
  paths.is_required = request.command != kQuantize;
  // clang-format off
  return {
    {"Options", {
      {"output", main, output, "The quantized model"},
      {"output", {kCalibrate}, output,
       "The ranges file; some samples are saved beside it"},
      {"output", {kRun}, output, "The .npz of outputs"},
      {"output", {kOptimize}, output, "The simplified model"},
      {"json", {kQuantize, kCompare}, Text("FILE", request.json),
       "Also write the result as JSON; - prints it"},
      {"json", {kInspect}, Text("[FILE]", request.json),
       "Print JSON, or write it to FILE"},
      {"report", main, html, "Also write a report, as one HTML page"},
      {"html", {kCompare}, html, "Also write a report, as one HTML page"},
      {"emit", main,
       Choice(options.emit, {{"tflite", Emit::kTflite}, {"qdq", Emit::kQdq},
                             {"mlir", Emit::kMlir}, {"c", Emit::kC},
                             {"stablehlo", Emit::kStablehlo},
                             {"stablehlo-qdq", Emit::kStablehloQdq}}),
       "qdq: float operators between cast pairs; mlir: the tfl dialect; c: an "
       "array and its header. A .mlir file gets StableHLO by default"},
      {"stage", main,
       Choice(options.stage, {{"fused", Stage::kFused},
                              {"normalized", Stage::kNormalized},
                              {"optimized", Stage::kOptimized},
                              {"calibrated", Stage::kCalibrated},
                              {"casts", Stage::kCasts}}),
       "The step after which --emit mlir prints"},
      {"elide-weights", main, Switch(options.elide_weights),
       "Leave large constants out of --emit mlir"},
      {"params", {kQuantize, kCalibrate, kCompare, kInspect, kRun, kOptimize},
       Text("FILE", request.params),
       "An .npz or safetensors file, for StableHLO that takes its weights as arguments"},
      {"target", {kCompare, kRun}, target,
       "micro, npu: TFLite Micro's arithmetic, on --device reference"},
      {"target", {kInspect}, target, "Say which operators would not run there"},
      {"placement", {kInspect}, Switch(request.placement),
       "Show what calibration would run on a GPU, and why"},
      {"mlir", {kInspect}, Switch(request.mlir), "Print the graph as MLIR"}}},
    {"Precision (the first value is the default)", {
      {"mode", main, Choice(options.mode, ModeNames()),
       "static needs data or ranges; without them, dynamic"},
      {"activations", graphs, Choice(graph.activations, ActivationNames()),
       "int16 is more exact, and slower to run"},
      {"input-shape", graphs, InputShape(graph),
       "Fix a dynamic shape, for compilers that need it"},
      {"weights", main, Choice(options.weights.bits, WeightNames()),
       "The type of integer weights"},
      {"block", main, Count(options.weights.block),
       "A scale for each N weights of a row, for int4 and int2"},
      {"max-size", main, Number("SIZE", options.max_size, &OptionValue::Size),
       "Such as 90MB, or 0.17 of the source; spare bytes buy int8"},
      {"recipe", main, Text("FILE", options.recipe),
       "ai-edge-quantizer's JSON, or a saved recipe"},
      {"save-recipe", main, Text("FILE", request.saved_recipe),
       "Also write a recipe that repeats this run"},
      {"target", {kQuantize, kCalibrate}, target,
       "litert, gpu, qualcomm, mediatek, edgetpu, micro, npu, or a profile"},
      {"runtime-version", {kQuantize, kCalibrate, kInspect},
       Text("X.Y", request.runtime_version),
       "The oldest LiteRT or TensorFlow Lite that is to run the model"},
      {"max-ram", main, Number("SIZE", options.max_ram, &OptionValue::Size),
       "The most that TFLite Micro's arena may take, such as 256KiB"},
      {"granularity", main,
       Choice(options.weights.granularity, GranularityNames()),
       "A weight scale for each channel, or one for all"},
      {"io", main, Io(options),
       "The type of the model's inputs and outputs; int8 for micro, npu and edgetpu"},
      {"input-range", main, PortRange("[INPUT=]LO,HI", options.input_ranges),
       "Pin an input's range, such as 0,255"},
      {"output-range", main, PortRange("[OUTPUT=]LO,HI", options.output_ranges),
       "Pin an output's range, such as -8,8 for logits"},
      {"keep-float", main, Texts("REGEX", options.keep_float),
       "Spare operators by type or output name; repeatable"},
      {"strict", main, Switch(options.strict),
       "Integer operators only; refuse if that cannot be"},
      {"strict", {kCalibrate}, Switch(graph.integer_only),
       "As in the main job, which may replace operators for it"}}},
    {"Accuracy", {
      {"min-sqnr", main, Number("DB", options.min_sqnr),
       "The least SQNR of every output; 0 turns off the floor of 15"},
      {"max-drop", main, Number("POINTS", options.max_drop),
       "The most that the metric may lose"},
      {"metric", scores, Choice(options.metric.kind, MetricNames()),
       "Default: what the labels or the outputs call for"},
      {"labels", scores, Text("PATH", options.labels),
       "Classes, boxes, masks, keypoints or transcripts; else the float model "
       "is the truth"},
      {"vocabulary", scores, Text("FILE", options.metric.vocabulary),
       "A CTC model's tokens, such as vocab.json, for wer"},
      {"anchors", scores, Text("FILE", options.metric.anchors),
       "A .npy, for the map of an SSD that does not decode its boxes"}}},
    {"Calibration", {
      {"effort", {kQuantize, kCalibrate}, Choice(options.effort, EffortNames()),
       "fast: min/max and rounding to nearest; max: also learned rounding and scales"},
      {"estimator", main, Choice(options.estimator, EstimatorNames()),
       "How a tensor's range follows from its values"},
      {"ranges", main, Texts("FILE", options.ranges),
       "From `quantize calibrate`; repeat to merge"},
      {"shard", {kCalibrate}, ShardOf(data),
       "Read only part I, from 0, of N"}}},
    {"Data", {
      {"data", runs, paths,
       ".npy, .npz, .csv, .bin, text, or a folder of pictures, sounds, text, .npy or .bin; "
       "repeatable"},
      {"tokenizer", runs, Text("FILE", data.tokenizer),
       "For text: a tokenizer.json or a SentencePiece model. Default: the bundle's"},
      {"mean", runs, Scale(data, &Normalization::mean),
       "input = (value - mean) / std; one, or one per channel"},
      {"std", runs, Scale(data, &Normalization::std),
       "See --mean. Pixels need one of them; 1 leaves them raw"},
      {"resize", runs,
       Choice(format.resize, {{"stretch", Resize::kStretch},
                              {"crop", Resize::kCrop},
                              {"letterbox", Resize::kLetterbox}}),
       "How a picture comes to the input's size"},
      {"bgr", runs, Switch(format.bgr), "Give pictures as BGR, not RGB"},
      {"sample-rate", runs, Count(format.sample_rate),
       "Resample sounds to N Hz. Default: the metadata's"},
      {"raw-type", runs, RawType(format),
       "Of the values in .bin files, such as uint8. Default: the input's"},
      {"columns", runs, Columns(format),
       "Of a CSV: headings, numbers from 1, or ranges such as 2-5"},
      {"decimal", runs,
       Choice(format.decimal, {{"point", '.'}, {"comma", ','}}),
       "For a CSV whose numbers, such as 1,234, leave it open"},
      {"skip-unreadable", runs, Switch(data.skip_unreadable),
       "Name and leave out the files of a folder that cannot be read"},
      {"samples", runs, Count(data.max_samples),
       "Use only N, spread over the whole set"},
      {"keep-state", runs, Switch(data.state.keep),
       "Carry variables and LSTM state from sample to sample"},
      {"feed", runs, Feed(data.state),
       "Feed an output to the next sample's input; repeatable"},
      {"threads", runs, Count(options.run.parallel.threads),
       "Default: all cores. The result is the same"},
      {"device", runs,
       Choice(request.device, {{"auto", DeviceChoice::kAuto},
                               {"cpu", DeviceChoice::kCpu},
                               {"gpu", DeviceChoice::kGpu},
                               {"reference", DeviceChoice::kReference}}),
       "auto: a GPU if that pays; reference: plain loops, slow"}}}};
  // clang-format on
}

}  // namespace

const CommandName& FindCommand(std::string_view name) {
  const auto* found = std::ranges::find(kCommands, name, &CommandName::name);
  return found != std::end(kCommands) ? *found : kCommands[0];
}

std::vector<Option> OptionsFor(Request& request) {
  std::vector<Option> options;
  for (const auto& [title, rows] : Table(request)) {
    for (const Row& row : rows) {
      if (std::ranges::count(row.commands, request.command) == 0) continue;
      const auto set = [&request, row](const OptionValue& value) {
        request.options.given.insert(row.name);
        const absl::Status status = row.value.set(value);
        return status.ok() ? status
                           : UsageError("--", row.name, ": ", status.message());
      };
      options.push_back({row.name, row.value.syntax, row.help, set,
                         row.value.is_required, title});
    }
  }
  return options;
}

}  // namespace qcast
