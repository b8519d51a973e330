#include "pipeline/mode.h"

#include "absl/strings/str_join.h"
#include "improve/own_texts.h"
#include "pipeline/option_names.h"
#include "pipeline/steps.h"
#include "rewrite/ranges.h"
#include "targets/arena.h"

namespace qcast {
namespace {

// The first option that was given and only static mode has, or null.
const char* StaticOption(const QuantizeOptions& options) {
  if (options.strict) return "--strict";
  if (options.io) return "an integer --io";
  if (!options.input_ranges.empty()) return "--input-range";
  if (!options.output_ranges.empty()) return "--output-range";
  return options.graph.activations != StorageType::Int8()
             ? "--activations int16"
             : nullptr;
}

bool CanRun(const Target& target, Mode mode) {
  switch (mode) {
    case Mode::kStatic:
      return target.Has(Form::kInt8) || target.Has(Form::kInt16);
    case Mode::kDynamic:
      return target.Allows(OpCode::FULLY_CONNECTED, Form::kHybrid) ||
             target.Allows(OpCode::CONV_2D, Form::kHybrid);
    case Mode::kWeightOnly:
    case Mode::kFloat16:
      break;
  }
  return target.Has(Form::kFloat) &&
         target.Allows(OpCode::DEQUANTIZE, mode == Mode::kFloat16
                                               ? Form::kFloat16
                                               : Form::kWeightOnly);
}

std::string ModeRemedy(const Target& target) {
  std::vector<std::string> ways;
  for (const Mode mode : kModes) {
    if (!CanRun(target, mode)) continue;
    ways.push_back(absl::StrCat("--mode ", ToString(mode),
                                mode == Mode::kStatic ? " with --data" : ""));
  }
  if (ways.empty()) return "Its profile lists no quantized form.";
  return absl::StrCat("Use ", absl::StrJoin(ways, ", or "), ".");
}

absl::StatusOr<Mode> ChooseMode(const Model& model,
                                const QuantizeOptions& options) {
  const bool has_ranges = !options.run.data.paths.empty() ||
                          !options.ranges.empty() || BringsRanges(model);
  const char* static_option = StaticOption(options);
  const Target& target = options.graph.target;
  if (!options.mode && !has_ranges && !CanRun(target, Mode::kDynamic)) {
    return UsageError("the target '", target.name,
                      "' cannot run dynamic mode, the default without data. ",
                      ModeRemedy(target));
  }
  // Only operators with float activations take blocks, and 8-bit ones ruin a
  // language model.
  const bool wants_float =
      (options.weights.block > 0 || HasTexts(model, options.run.data)) &&
      CanRun(target, Mode::kDynamic);
  const Mode mode = options.mode.value_or((has_ranges && !wants_float) ||
                                                  static_option != nullptr
                                              ? Mode::kStatic
                                              : Mode::kDynamic);
  if (!CanRun(target, mode)) {
    return UsageError("the target '", target.name, "' cannot run --mode ",
                      ToString(mode), ". ", ModeRemedy(target));
  }
  const bool writes_texts =
      options.effort != Effort::kFast && CanWriteTexts(model);
  if (mode == Mode::kStatic && !has_ranges && !writes_texts) {
    return UsageError(
        !options.recipe.empty()    ? "the recipe"
        : static_option != nullptr ? static_option
                                   : "--mode static",
        " needs the ranges of the activations. Give samples with --data, or a "
        "file with --ranges.");
  }
  if (mode != Mode::kStatic && static_option != nullptr) {
    return UsageError(static_option, " goes only with --mode static");
  }
  return mode;
}

absl::Status CheckIntegerTypes(const PlanOptions& options) {
  const Target& target = options.target;
  const Form inner = FormOf(options.activations);
  if (!target.Has(inner)) {
    return UsageError("the target '", target.name, "' has no ", ToString(inner),
                      " operators. Use --activations ",
                      inner == Form::kInt8 ? "int16" : "int8", ".");
  }
  const Form outer = options.io ? FormOf(*options.io) : Form::kFloat;
  const bool has_no_path = target.runtime == Runtime::kMicro &&
                           outer == Form::kUInt8 && inner != Form::kInt8;
  if (has_no_path ||
      (outer != inner &&
       !(target.Runs(OpCode::QUANTIZE, outer) &&
         (options.io || target.Runs(OpCode::DEQUANTIZE, outer))))) {
    return UsageError("the target '", target.name, "' cannot convert ",
                      ToString(outer), " inputs and outputs. Use --io ",
                      ToString(inner), ".");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PlanOptions> ChoosePlanOptions(const Model& model,
                                              const QuantizeOptions& options) {
  QCAST_ASSIGN_OR_RETURN(const Mode mode, ChooseMode(model, options));
  PlanOptions plan = {.mode = mode,
                      .weights = options.weights,
                      .activations = options.graph.activations,
                      .io = options.io,
                      .keeps_io_float = options.float_io,
                      .searches_scales = options.effort != Effort::kFast,
                      .threads = options.run.parallel.threads,
                      .keep_float = options.keep_float,
                      .strict = options.strict,
                      .target = options.graph.target};
  if (options.max_ram) {
    if (!HasArena(plan.target)) {
      return UsageError("--max-ram goes only with --target micro");
    }
    if (!(*options.max_ram > 1)) {
      return UsageError("--max-ram takes a size such as 256KiB");
    }
    plan.max_ram = std::min(*options.max_ram, 0x1p62);
  }
  if (mode != Mode::kStatic) return plan;
  if (!options.io && !options.float_io) plan.io = plan.target.io;
  QCAST_RETURN_IF_ERROR(CheckIntegerTypes(plan));
  return plan;
}

std::vector<Mode> FallbackModes(const QuantizeOptions& options,
                                const PlanOptions& plan) {
  std::vector<Mode> modes;
  if (options.mode || StaticOption(options) != nullptr || plan.io) return modes;
  for (const Mode mode : {Mode::kDynamic, Mode::kWeightOnly}) {
    if (mode > plan.mode && CanRun(plan.target, mode)) modes.push_back(mode);
  }
  return modes;
}

}  // namespace qcast
