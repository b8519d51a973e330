#include "report/text/text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace qcast {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kListed = 5;
constexpr size_t kMostRows = 100;  // Of a language model.

std::string Columns(const Rows& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppendFormat(&line, "  %-*s", widths[i], Printable(row[i]));
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

// Converters join the names of all that they fused. The end says the most.
std::string Shortened(const std::string& name) {
  constexpr size_t kLongest = 60;
  if (name.size() <= kLongest) return name;
  size_t start = name.size() - kLongest + 3;
  // Not inside a character of UTF-8.
  while (start < name.size() && (name[start] & 0xC0) == 0x80) ++start;
  return "..." + name.substr(start);
}

std::string Counted(const std::map<std::string, int>& counts) {
  return absl::StrJoin(counts, ", ", [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.second, " ", entry.first);
  });
}

// One row for all of them. Their scales are in the JSON.
void AddCaches(const ModelInfo::Ports& ports, Rows& rows) {
  std::map<std::string, int> kinds;
  int64_t bytes = 0;
  for (const ModelInfo::Port& port : ports.inputs) {
    if (!IsCache(port.name)) continue;
    ++kinds[absl::StrCat("of ", ToString(port.type), " ",
                         ToString(port.shape_signature))];
    bytes += NumElements(port.shape) * ByteWidth(port.type);
  }
  if (!kinds.empty())
    rows.push_back(
        {"caches", absl::StrCat(Counted(kinds), ": ", SizeText(bytes))});
}

void AddPorts(const ModelInfo::Ports& all,
              const std::vector<ForInput<Range>>& seen, Rows& rows) {
  const auto is_cache = [](const ModelInfo::Port& port) {
    return IsCache(port.name);
  };
  const bool joins_caches = std::ranges::count_if(all.inputs, is_cache) > 1;
  for (const auto& [side, ports] :
       {std::pair("input", &all.inputs), {"output", &all.outputs}}) {
    for (const ModelInfo::Port& port : *ports) {
      if (joins_caches && is_cache(port)) continue;
      std::string text = absl::StrCat(port.name, ": ", ToString(port.type), " ",
                                      ToString(port.shape_signature));
      if (const std::optional<UniformType>& type = port.quantization) {
        absl::StrAppendFormat(&text, ", scale %.9g, zero point %d",
                              type->scale(), type->zero_point());
      }
      for (const auto& [input, range] : seen) {
        if (ports == &all.inputs && input == port.name) {
          absl::StrAppendFormat(&text, ", samples span %g to %g", range.min,
                                range.max);
        }
      }
      rows.push_back({side, text});
    }
  }
  if (joins_caches) AddCaches(all, rows);
}

// `seen` is for the first signature.
void AddSignatures(const ModelInfo& info, std::vector<ForInput<Range>> seen,
                   Rows& rows) {
  if (info.ports.size() < 2)
    return AddPorts({info.inputs, info.outputs}, seen, rows);
  for (size_t i = 0; i < info.ports.size(); ++i) {
    rows.push_back({"signature", info.signatures[i]});
    const size_t first = rows.size();
    AddPorts(info.ports[i], std::exchange(seen, {}), rows);
    for (size_t row = first; row < rows.size(); ++row)
      rows[row][0].insert(0, "  ");
  }
}

// The worst cache stands for all.
void AddSqnr(const Comparison& check, Rows& rows) {
  const Comparison::Output* worst = nullptr;
  for (const Comparison::Output& result : check.outputs) {
    if (result.is_cache &&
        (worst == nullptr || result.error.sqnr_db() < worst->error.sqnr_db()))
      worst = &result;
  }
  const auto caches =
      std::ranges::count(check.outputs, true, &Comparison::Output::is_cache);
  for (const Comparison::Output& result : check.outputs) {
    if (result.is_cache && &result != worst) continue;
    rows.push_back(
        {"SQNR", absl::StrFormat("%s: %.1f dB on %d samples", result.name,
                                 result.error.sqnr_db(), check.samples)});
    if (result.is_cache && caches > 1)
      absl::StrAppend(&rows.back()[1], ", the worst of ", caches, " caches");
  }
}

Rows OperatorRows(const ModelInfo& info) {
  Rows rows = {{"Subgraph", "Operator", "Weights", "Result", "MACs", "Name"}};
  for (const ModelInfo::Op& op : info.operators) {
    rows.push_back({absl::StrCat(op.subgraph), op.type, op.weights, op.result,
                    op.macs > 0 ? absl::StrCat(op.macs) : "",
                    Shortened(op.name)});
  }
  return rows;
}

// A language model has thousands, and few kinds.
Rows OperatorKindRows(const ModelInfo& info) {
  std::map<std::array<std::string, 3>, std::pair<int64_t, int64_t>> kinds;
  for (const ModelInfo::Op& op : info.operators) {
    auto& [count, macs] =
        kinds[{op.type, op.weights, op.result.substr(0, op.result.find(' '))}];
    ++count;
    macs += op.macs;
  }
  Rows rows = {{"Count", "Operator", "Weights", "Result", "MACs"}};
  for (const auto& [kind, sums] : kinds) {
    rows.push_back({absl::StrCat(sums.first), kind[0], kind[1], kind[2],
                    sums.second > 0 ? absl::StrCat(sums.second) : ""});
  }
  return rows;
}

void AddOperators(const Summary& summary, Rows& rows) {
  std::map<std::string, int> weights;
  std::map<std::string, std::map<std::string, int>> reasons;
  int floats = 0;
  for (const ModelInfo::Op& op : summary.model.operators) {
    floats += op.is_float ? 1 : 0;
    if (!op.weights.empty()) ++weights["in " + op.weights];
    if (!op.reason.empty()) ++reasons[op.reason][op.type];
  }
  if (!weights.empty()) {
    rows.push_back({"weights", "layers: " + Counted(weights)});
  }
  std::map<std::string, std::map<std::string, int>> fallbacks;
  for (const Summary::Fallback& fallback : summary.fallbacks) {
    ++fallbacks[fallback.reason][fallback.type];
  }
  for (const auto& [reason, types] : fallbacks) {
    rows.push_back({"fallback", absl::StrCat(Counted(types), ": ", reason)});
  }
  if (floats == 0) {
    rows.push_back({"float", "no operator"});
  } else if (summary.mode != Mode::kStatic) {
    rows.push_back({"float", absl::StrCat("the activations, as always in ",
                                          ToString(summary.mode), " mode")});
  }
  for (const auto& [reason, types] : reasons) {
    rows.push_back({"float", absl::StrCat(Counted(types), ": ", reason)});
  }
}

void AddSteps(const AccuracyLog& log, Rows& rows) {
  for (const AccuracyLog::Step& step : log.steps) {
    rows.push_back({&step == log.steps.data() ? "gained" : "",
                    absl::StrFormat("%+5.1f dB %s%s", step.gain_db, step.name,
                                    step.is_kept ? "" : " (left out)")});
  }
  if (log.repair) {
    rows.push_back({"repair", "at first " + log.repair->cause});
    rows.push_back({"", log.repair->Deeds()});
  }
  for (const AccuracyLog::Trial& trial : log.trials) {
    if (!trial.is_chosen) continue;
    rows.push_back(
        {"budget",
         absl::StrFormat(
             "met by raising %d operators, with %.0f%% of the work and weights",
             trial.raised_operators, 100 * trial.cost)});
  }
}

// One row for each kind of obstacle, with the operators that meet it.
void AddTarget(const ModelInfo& info, Rows& rows) {
  using enum Obstacle::Outcome;
  if (!info.target) return;
  std::map<Obstacle::Outcome, std::map<std::string, int>> counts;
  for (const ModelInfo::Op& op : info.operators) {
    if (op.obstacle) ++counts[op.obstacle->outcome][op.type];
  }
  if (counts.empty()) {
    rows.push_back({"target", *info.target + ": every operator runs there"});
  }
  for (const auto& [outcome, types] : counts) {
    const char* fate = outcome == kFails       ? "would not run"
                       : outcome == kFallsBack ? "would fall back to the CPU"
                                               : "would need your own kernel";
    rows.push_back({"target", absl::StrCat(*info.target, ": ", Counted(types),
                                           " ", fate)});
  }
  if (info.cpu_only && !info.cpu_only->empty()) {
    rows.back()[1] += ". The model is for the CPU: " + *info.cpu_only;
  }
  if (info.partitions) {
    // Rounded down, so that 100% means all.
    rows.push_back(
        {"partitions",
         absl::StrFormat("%d, with %.1f%% of the work", *info.partitions,
                         std::floor(1000 * info.accelerated_share) / 10)});
  }
  if (info.arena) {
    rows.push_back({"arena", absl::StrCat(info.arena->needed, " bytes")});
  }
}

std::string ObstacleTable(const ModelInfo& info) {
  Rows rows = {{"Outcome", "Operator", "Name", "Why"}};
  for (const ModelInfo::Op& op : info.operators) {
    if (!op.obstacle) continue;
    rows.push_back({ToString(op.obstacle->outcome), op.type, Shortened(op.name),
                    op.obstacle->reason});
  }
  return rows.size() > 1 ? "\n" + Columns(rows) : "";
}

std::string Decibels(const ErrorSums& error) {
  return error.noise == 0 ? "exact" : absl::StrFormat("%5.1f", error.sqnr_db());
}

std::string Percent(double share, int digits) {
  return absl::StrFormat("%*.*f%%", digits + 4, digits, 100 * share);
}

Rows LayerRows(const Comparison& comparison) {
  Rows rows = {{"SQNR dB", "Own dB", "Blame", "Clipped", "Unused", "Precision",
                "Operator", "Name"}};
  for (const Comparison::Layer& layer : comparison.layers) {
    const bool is_rounded = !layer.range.empty();
    rows.push_back({Decibels(layer.error),
                    layer.own_error ? Decibels(*layer.own_error) : "",
                    layer.blame ? Percent(*layer.blame, 1) : "",
                    is_rounded ? Percent(layer.clipped_share, 2) : "",
                    is_rounded ? Percent(layer.unused_share(), 0) : "",
                    layer.precision, layer.op, Shortened(layer.name)});
  }
  return rows;
}

Rows OutputRows(const Comparison& comparison) {
  Rows rows = {{"SQNR dB", "Cosine", "Max error", "Worst slice", "Output"}};
  for (const Comparison::Output& output : comparison.outputs) {
    const ErrorSums& error = output.error;
    const auto& slice = output.worst_slice;
    rows.push_back(
        {Decibels(error), absl::StrFormat("%.5f", error.cosine()),
         absl::StrFormat("%.4g", error.max_abs_error),
         slice ? absl::StrFormat("%.1f dB at %d of axis %d", slice->sqnr_db,
                                 slice->index, slice->axis)
               : "",
         Shortened(output.name)});
  }
  return rows;
}

std::string ToText(const Comparison::Score& score) {
  const auto text = [](const Share& share) {
    return absl::StrFormat("%.2f%% (%.1f to %.1f)", 100 * share.value,
                           100 * share.low, 100 * share.high);
  };
  return absl::StrCat(text(score.of_float), " float, ",
                      text(score.of_quantized), " quantized");
}

void AddUnmeasured(const Comparison& comparison, Rows& rows) {
  for (const std::string& name : comparison.unmeasured) {
    rows.push_back(
        {"SQNR", name + ": not measured, as it lies behind an "
                        "operator that qcast cannot run, or that picks boxes"});
  }
}

std::string Points(const Share& drop, int digits) {
  return absl::StrFormat("%.2f points (%.*f to %.*f, at 95%% confidence)",
                         100 * drop.value, digits, 100 * drop.low, digits,
                         100 * drop.high);
}

void AddTask(const TaskScore& task, Rows& rows) {
  rows.push_back(
      {task.title,
       task.has_labels
           ? absl::StrFormat("%.2f%% float, %.2f%% quantized",
                             100 * task.of_float, 100 * task.of_quantized)
           : absl::StrFormat("%.2f%%, with the float model as the truth",
                             100 * task.of_quantized)});
  if (task.has_labels) rows.push_back({"lost", Points(task.drop, 2)});
  rows.push_back({"read as", task.reading});
}

// The figures of the model's task.
void AddAccuracy(const Comparison& comparison, Rows& rows) {
  if (comparison.task) AddTask(*comparison.task, rows);
  if (const auto& language = comparison.language) {
    if (language->float_perplexity) {
      rows.push_back(
          {"perplexity",
           absl::StrFormat("%.2f -> %.2f", *language->float_perplexity,
                           *language->quantized_perplexity)});
    }
    rows.push_back(
        {"KL divergence",
         absl::StrFormat("%.4f nats, over %d tokens", language->kl_divergence,
                         language->tokens)});
    rows.push_back(
        {"top token",
         absl::StrFormat("%.2f%% agree", 100 * language->top_token_agreement)});
  }
  if (const auto& text = comparison.continuation) {
    const auto quoted = [](const std::string& own) {
      return absl::StrCat("\"", absl::Utf8SafeCEscape(own), "\"");
    };
    rows.push_back({"prompt", quoted(text->prompt)});
    rows.push_back({"  float", quoted(text->of_float)});
    rows.push_back({"  quantized", quoted(text->of_quantized)});
  }
  const auto& accuracy = comparison.accuracy;
  if (!accuracy) return;
  rows.push_back({"top-1 accuracy", ToText(accuracy->top1)});
  if (accuracy->top5) {
    rows.push_back({"top-5 accuracy", ToText(*accuracy->top5)});
  }
  rows.push_back({"top-1 lost", Points(accuracy->top1_drop, 1)});
}

std::string Microseconds(double seconds) {
  return absl::StrFormat("%.2f", 1e6 * seconds);
}

}  // namespace

std::string Printable(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return absl::ascii_iscntrl(c); }, '?');
  return text;
}

std::string SizeLine(const Summary& summary, const std::string& output) {
  const int64_t size = summary.model.size_bytes;
  return absl::StrFormat(
      "%s %s -> %s (%.2fx)\n",
      output.empty() ? "Quantized" : "Wrote " + Printable(output) + ":",
      SizeText(summary.source_size_bytes), SizeText(size),
      static_cast<double>(size) /
          static_cast<double>(summary.source_size_bytes));
}

std::string ToText(const Summary& summary, const std::string& output) {
  Rows rows;
  if (summary.predicted_speed) {
    rows.push_back(
        {"speed",
         absl::StrFormat("%.2fx the original's, as predicted for one core%s",
                         *summary.predicted_speed,
                         summary.model.target == "litert"
                             ? " with 8-bit dot products"
                             : "")});
  }
  rows.push_back({"mode", ToString(summary.mode)});
  if (summary.samples > 0) {
    absl::StrAppend(&rows.back()[1], ", calibrated on ", summary.samples,
                    " samples");
  }
  for (const Summary::Section& section : summary.sections) {
    rows.push_back(
        {"section",
         absl::StrCat(section.model_type, ": ",
                      SizeText(section.source_size_bytes), " -> ",
                      SizeText(section.size_bytes), ", ",
                      section.mode ? ToString(*section.mode) : "as it was")});
    if (section.sqnr_db) {
      absl::StrAppendFormat(&rows.back()[1], ", %.1f dB", *section.sqnr_db);
    }
    if (&section == &summary.sections.back()) {
      rows.back()[1] += "; the other rows are of this one";
    }
  }
  AddSignatures(summary.model, summary.input_ranges, rows);
  AddOperators(summary, rows);
  AddTarget(summary.model, rows);
  AddSteps(summary.accuracy, rows);
  if (summary.synthetic_check) {
    rows.push_back(
        {"SQNR", absl::StrFormat("not measured: that needs samples. On "
                                 "synthetic ones the worst output has %.1f dB",
                                 summary.synthetic_check->worst_sqnr_db())});
  } else if (!summary.check) {
    rows.push_back(
        {"SQNR",
         "not measured: that needs samples, and a model that qcast can run"});
  } else {
    AddSqnr(*summary.check, rows);
    if (summary.wrote_samples)
      rows.back()[1] += ", which the float model wrote";
    AddUnmeasured(*summary.check, rows);
    AddAccuracy(*summary.check, rows);
  }
  return SizeLine(summary, output) + Columns(rows);
}

std::string ToText(const ModelInfo& info) {
  std::string files;
  for (const auto& [name, size, model] : info.files) {
    absl::StrAppend(&files, files.empty() ? "" : "\n", Printable(name), ": ",
                    SizeText(size), "\n", model ? ToText(*model) : "");
  }
  if (!files.empty()) return files;
  Rows rows = {{"size", absl::StrCat(info.size_bytes, " bytes of flash")},
               {"activations", absl::StrCat(info.peak_activation_bytes,
                                            " bytes live at the peak")},
               {"MACs", absl::StrCat(info.macs)}};
  AddSignatures(info, {}, rows);
  if (info.signatures.size() == 1) {
    rows.push_back({"signatures", absl::StrJoin(info.signatures, ", ")});
  }
  if (!info.metadata.empty()) {
    rows.push_back({"metadata", absl::StrJoin(info.metadata, ", ")});
  }
  if (info.archive_bytes > 0) {
    rows.push_back({"appended zip", SizeText(info.archive_bytes)});
  }
  rows.push_back(
      {"operators", absl::StrCat(info.operators.size(), ", of which ",
                                 std::ranges::count(info.operators, true,
                                                    &ModelInfo::Op::is_float),
                                 " are float")});
  AddTarget(info, rows);
  const bool is_long = info.has_cache && info.operators.size() > kMostRows;
  return absl::StrCat(
      Columns(rows), "\n",
      Columns(is_long ? OperatorKindRows(info) : OperatorRows(info)),
      is_long ? "  --mlir shows each operator.\n" : "", ObstacleTable(info));
}

std::string ToText(const Comparison& comparison) {
  Rows totals = {{"samples", absl::StrCat(comparison.samples)}};
  AddUnmeasured(comparison, totals);
  if (comparison.has_first_output && !comparison.task && !comparison.language) {
    totals.push_back(
        {"top-1 agreement",
         absl::StrFormat("%.2f%%", 100 * comparison.top1_agreement)});
  }
  AddAccuracy(comparison, totals);
  if (comparison.task && !comparison.task->worst.empty())
    totals.push_back({"worst sample", comparison.task->worst[0].sample});
  for (const auto& change : comparison.changes | std::views::take(kListed)) {
    totals.push_back(
        {"changed class",
         absl::StrCat(
             change.sample, ": ", change.float_class, " to ",
             change.quantized_class,
             change.label ? absl::StrCat(", truly ", *change.label) : "")});
  }
  if (comparison.changes.size() > kListed) {
    totals.push_back(
        {"", absl::StrCat("and ", comparison.changes.size() - kListed,
                          " more, which --json lists")});
  }
  const std::vector<const Comparison::Layer*> blamed =
      comparison.LayersByBlame();
  for (const Comparison::Layer* layer : blamed | std::views::take(kListed)) {
    totals.push_back({layer == blamed[0] ? "most to blame" : "",
                      absl::StrCat(Percent(*layer->blame, 1), " ", layer->op,
                                   " ", Shortened(layer->name))});
  }
  return absl::StrCat(
      comparison.layers.empty() ? "" : Columns(LayerRows(comparison)) + "\n",
      comparison.outputs.empty() ? "" : Columns(OutputRows(comparison)) + "\n",
      Columns(totals));
}

std::string ToText(const PlacementInfo& info) {
  Rows rows = {{"Device", "Operator", "CPU, us", "GPU, us", "Name"}};
  int operators = 0;
  int on_gpu = 0;
  for (const PlacementInfo::Run& run : info.runs) {
    for (const auto& [name, bytes, seconds] : run.arrivals) {
      rows.push_back({run.on_gpu ? "to gpu" : "to cpu", SizeText(bytes), "",
                      Microseconds(seconds), Shortened(name)});
    }
    for (const PlacementInfo::Op& op : run.operators) {
      rows.push_back(
          {run.on_gpu ? "gpu" : "cpu", op.type, Microseconds(op.cpu_seconds),
           op.gpu_seconds ? Microseconds(*op.gpu_seconds) : "-",
           Shortened(op.name) + (op.gpu_seconds ? "" : ": " + op.obstacle)});
      ++operators;
      on_gpu += run.on_gpu ? 1 : 0;
    }
  }
  const double share = static_cast<double>(info.gpu_macs) /
                       static_cast<double>(std::max<int64_t>(info.macs, 1));
  return Columns(
             {{"GPU", absl::StrFormat("%d of %d operators, with %.2f%% of the "
                                      "multiply-accumulates",
                                      on_gpu, operators, 100 * share)},
              {"transfers", absl::StrCat(info.transfers)},
              {"batch", absl::StrCat("up to ", info.batch, " samples")},
              {"estimate",
               absl::StrCat(Microseconds(info.seconds), " us a sample, and ",
                            Microseconds(info.cpu_only_seconds),
                            " us on one CPU thread alone")}}) +
         "\n" + Columns(rows);
}

}  // namespace qcast
