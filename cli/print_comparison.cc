#include "absl/strings/str_format.h"
#include "cli/print.h"

namespace qcast::cli {
namespace {

std::vector<std::string> ErrorCells(const ErrorSums& error) {
  return {absl::StrFormat("%7.1f", error.sqnr_db()),
          absl::StrFormat("%.5f", error.cosine()),
          absl::StrFormat("%.4g", error.max_abs_error)};
}

}  // namespace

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
