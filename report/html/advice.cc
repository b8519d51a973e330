#include "report/html/advice.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace qcast::report {
namespace {

using Layer = Comparison::Layer;

constexpr size_t kMostSpared = 3;
constexpr double kNotableBlame = 0.1;
constexpr double kNotableClipping = 0.01;

// The shortest end of the layer's name, from a separator on, that no other has.
std::string DistinctEnd(const Layer& layer, const Comparison& check) {
  const std::string& name = layer.name;
  for (size_t start = name.size(); start-- > 1;) {
    if (name[start - 1] != '/' && name[start - 1] != ';') continue;
    const std::string end = name.substr(start);
    if (std::ranges::count_if(check.layers, [&](const Layer& other) {
          return other.name.ends_with(end);
        }) == 1) {
      return end;
    }
  }
  return name;
}

std::string KeepFloatFlag(const Layer& layer, const Comparison& check) {
  const std::string end = DistinctEnd(layer, check);
  std::string pattern = end == layer.name ? "^" : "";
  for (const char c : end) {
    if (absl::ascii_iscntrl(c)) {
      absl::StrAppendFormat(&pattern, "\\x%02x", c);
      continue;
    }
    if (std::string_view(R"(\.+*?()|[]{}^$)").find(c) != std::string::npos) {
      pattern += '\\';
    }
    pattern += c;
  }
  return absl::StrCat("--keep-float '",
                      absl::StrReplaceAll(pattern, {{"'", R"('\'')"}}), "$'");
}

void AdviseOnLayers(const Summary& summary, std::vector<Advice>& advice) {
  const Comparison& check = *summary.check;
  std::string flags;
  double blame = 0;
  size_t spared = 0;
  bool clips = false;
  for (const Layer* layer : check.LayersByBlame()) {
    if (spared == kMostSpared || *layer->blame < kNotableBlame) break;
    clips = clips || layer->clipped_share > kNotableClipping;
    if (layer->op == "INPUT" || layer->name.empty()) continue;
    absl::StrAppend(&flags, spared++ > 0 ? " " : "",
                    KeepFloatFlag(*layer, check));
    blame += *layer->blame;
  }
  if (spared > 0 && summary.may_use_float) {
    advice.push_back(
        {flags, absl::StrFormat(
                    "Leaves in float the %s with about %.0f%% of the blame.",
                    spared == 1 ? "layer" : absl::StrCat(spared, " layers"),
                    100 * std::min(blame, 1.0))});
  }
  if (clips) {
    advice.push_back(
        {"--estimator minmax",
         "A layer with much blame clips over 1% of its values. "
         "Check, too, that the calibration samples are like these."});
  }
}

}  // namespace

std::vector<Advice> Advise(const Summary& summary) {
  const Comparison& check = *summary.check;
  const double worst = check.worst_sqnr_db();
  const bool loses_points = check.loses_accuracy();
  std::vector<Advice> advice;
  if (worst >= kGoodSqnrDb && !loses_points) return advice;
  if (loses_points) {
    advice.push_back(
        {"--max-drop 0.5",
         absl::StrCat("With --labels, raises the precision of the layers most "
                      "to blame until ",
                      check.task ? check.task->title : "top-1",
                      " loses half a point at most.")});
  }
  if (worst < kGoodSqnrDb) {
    const double goal =
        std::clamp(5 * std::ceil(worst / 5 + 0.5), 20.0, kGoodSqnrDb + 5);
    advice.push_back(
        {absl::StrFormat("--min-sqnr %.0f", goal),
         absl::StrFormat("Raises the precision of the layers most to blame "
                         "until every output has %.0f dB.",
                         goal)});
  }
  AdviseOnLayers(summary, advice);
  if (std::ranges::count(check.layers, "int16", &Layer::precision) == 0 &&
      summary.mode == Mode::kStatic && summary.may_use_int16) {
    advice.push_back({"--activations int16",
                      "Keeps the size and stays integer, but runs slower."});
  }
  if (summary.mode == Mode::kDynamic) {
    advice.push_back(
        {"--mode weight-only", "Keeps the size, and computes in float."});
  }
  return advice;
}

}  // namespace qcast::report
