#include "cli/print.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "pipeline/json.h"

namespace qcast::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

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
  return name.size() <= kLongest
             ? name
             : "..." + name.substr(name.size() - kLongest + 3);
}

std::string Size(int64_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (bytes < 10'000) return absl::StrCat(bytes, " bytes");
  return bytes < 1'000'000 ? absl::StrFormat("%.1f kB", count / 1e3)
                           : absl::StrFormat("%.2f MB", count / 1e6);
}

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

std::vector<std::string> ErrorCells(const ErrorSums& error) {
  return {absl::StrFormat("%7.1f", error.sqnr_db()),
          absl::StrFormat("%.5f", error.cosine()),
          absl::StrFormat("%.4g", error.max_abs_error)};
}

}  // namespace

std::string Printable(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return absl::ascii_iscntrl(c); }, '?');
  return text;
}

std::string SizeLine(const Summary& summary, const std::string& output) {
  const int64_t size = summary.model.size_bytes;
  return absl::StrFormat("Wrote %s: %s -> %s (%.2fx)\n", Printable(output),
                         Size(summary.source_size_bytes), Size(size),
                         static_cast<double>(size) /
                             static_cast<double>(summary.source_size_bytes));
}

std::string ToText(const Summary& summary, const std::string& output) {
  Rows rows = {{"mode", ToString(summary.mode)}};
  if (summary.samples > 0) {
    absl::StrAppend(&rows[0][1], ", calibrated on ", summary.samples,
                    " samples");
  }
  AddPorts(summary.model, summary.input_ranges, rows);
  AddOperators(summary, rows);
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
  }
  return SizeLine(summary, output) + Columns(rows);
}

std::string ToText(const ModelInfo& info) {
  Rows rows = {{"size", absl::StrCat(info.size_bytes, " bytes")}};
  AddPorts(info, {}, rows);
  if (!info.signatures.empty()) {
    rows.push_back({"signatures", absl::StrJoin(info.signatures, ", ")});
  }
  if (!info.metadata.empty()) {
    rows.push_back({"metadata", absl::StrJoin(info.metadata, ", ")});
  }
  if (info.archive_bytes > 0) {
    rows.push_back({"appended zip", Size(info.archive_bytes)});
  }
  rows.push_back(
      {"operators", absl::StrCat(info.operators.size(), ", of which ",
                                 std::ranges::count(info.operators, true,
                                                    &ModelInfo::Op::is_float),
                                 " are float")});
  Rows operators = {{"Subgraph", "Operator", "Weights", "Result", "Name"}};
  for (const ModelInfo::Op& op : info.operators) {
    operators.push_back({absl::StrCat(op.subgraph), op.type, op.weights,
                         op.result, Shortened(op.name)});
  }
  return absl::StrCat(Columns(rows), "\n", Columns(operators));
}

std::string ToText(const Comparison& comparison) {
  Rows errors = {{"SQNR dB", "Cosine", "Max error", "Operator", "Name"}};
  const auto add = [&](const ErrorSums& error, const std::string& kind,
                       const std::string& name) {
    std::vector<std::string>& row = errors.emplace_back(ErrorCells(error));
    row.insert(row.end(), {kind, Shortened(name)});
  };
  for (const Comparison::Layer& layer : comparison.layers) {
    add(layer.error, layer.op, layer.name);
  }
  errors.emplace_back();
  for (const Comparison::Output& output : comparison.outputs) {
    add(output.error, "output", output.name);
  }
  Rows totals = {{"samples", absl::StrCat(comparison.samples)},
                 {"top-1 agreement",
                  absl::StrFormat("%.2f%%", 100 * comparison.top1_agreement)}};
  if (const auto& accuracy = comparison.accuracy) {
    totals.push_back(
        {"top-1 accuracy", absl::StrFormat("%.2f%% float, %.2f%% quantized",
                                           100 * accuracy->of_float,
                                           100 * accuracy->of_quantized)});
  }
  return absl::StrCat(Columns(errors), "\n", Columns(totals));
}

}  // namespace qcast::cli
