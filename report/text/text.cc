#include "report/text/text.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace qcast {
namespace {

std::string Counted(const std::map<std::string, int>& counts) {
  return absl::StrJoin(counts, ", ", [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.second, " ", entry.first);
  });
}

void AddPorts(const ModelInfo& info, const std::vector<ForInput<Range>>& seen,
              Rows& rows) {
  for (const auto& [side, ports] :
       {std::pair("input", &info.inputs), {"output", &info.outputs}}) {
    for (const ModelInfo::Port& port : *ports) {
      std::string text = absl::StrCat(port.name, ": ", ToString(port.type), " ",
                                      ToString(port.shape_signature));
      if (const std::optional<UniformType>& type = port.quantization) {
        absl::StrAppendFormat(&text, ", scale %.9g, zero point %d",
                              type->scale(), type->zero_point());
      }
      for (const auto& [input, range] : seen) {
        if (ports == &info.inputs && input == port.name) {
          absl::StrAppendFormat(&text, ", samples span %g to %g", range.min,
                                range.max);
        }
      }
      rows.push_back({side, text});
    }
  }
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

}  // namespace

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
  Rows rows = {{"mode", ToString(summary.mode)}};
  if (summary.samples > 0) {
    absl::StrAppend(&rows[0][1], ", calibrated on ", summary.samples,
                    " samples");
  }
  for (const Summary::Section& section : summary.sections) {
    rows.push_back(
        {"section", absl::StrCat(section.model_type, ": ",
                                 SizeText(section.source_size_bytes), " -> ",
                                 SizeText(section.size_bytes), ", ",
                                 ToString(section.mode))});
  }
  AddPorts(summary.model, summary.input_ranges, rows);
  AddOperators(summary, rows);
  AddTarget(summary.model, rows);
  AddSteps(summary.accuracy, rows);
  if (!summary.check) {
    rows.push_back(
        {"SQNR",
         "not measured: that needs samples, and a model that qcast can run"});
  } else {
    for (const Comparison::Output& result : summary.check->outputs) {
      rows.push_back(
          {"SQNR",
           absl::StrFormat("%s: %.1f dB on %d samples", result.name,
                           result.error.sqnr_db(), summary.check->samples)});
    }
    AddUnmeasured(*summary.check, rows);
    AddAccuracy(*summary.check, rows);
  }
  return SizeLine(summary, output) + Columns(rows);
}

std::string ToText(const ModelInfo& info) {
  Rows rows = {{"size", absl::StrCat(info.size_bytes, " bytes of flash")},
               {"activations", absl::StrCat(info.peak_activation_bytes,
                                            " bytes live at the peak")},
               {"MACs", absl::StrCat(info.macs)}};
  AddPorts(info, {}, rows);
  if (!info.signatures.empty()) {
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
  Rows operators = {
      {"Subgraph", "Operator", "Weights", "Result", "MACs", "Name"}};
  for (const ModelInfo::Op& op : info.operators) {
    operators.push_back({absl::StrCat(op.subgraph), op.type, op.weights,
                         op.result, op.macs > 0 ? absl::StrCat(op.macs) : "",
                         Shortened(op.name)});
  }
  return absl::StrCat(Columns(rows), "\n", Columns(operators),
                      ObstacleTable(info));
}

}  // namespace qcast
