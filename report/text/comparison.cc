#include <algorithm>
#include <ranges>

#include "absl/strings/str_format.h"
#include "report/text/text.h"

namespace qcast {
namespace {

constexpr size_t kListed = 5;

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

}  // namespace

void AddUnmeasured(const Comparison& comparison, Rows& rows) {
  for (const std::string& name : comparison.unmeasured) {
    rows.push_back({"SQNR", name + ": not measured, as it lies behind an "
                                   "operator that qcast cannot run"});
  }
}

void AddAccuracy(const Comparison& comparison, Rows& rows) {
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
  const auto& accuracy = comparison.accuracy;
  if (!accuracy) return;
  rows.push_back({"top-1 accuracy", ToText(accuracy->top1)});
  if (accuracy->top5) {
    rows.push_back({"top-5 accuracy", ToText(*accuracy->top5)});
  }
  const Share& drop = accuracy->top1_drop;
  rows.push_back(
      {"top-1 lost",
       absl::StrFormat("%.2f points (%.1f to %.1f, at 95%% confidence)",
                       100 * drop.value, 100 * drop.low, 100 * drop.high)});
}

std::string ToText(const Comparison& comparison) {
  Rows totals = {{"samples", absl::StrCat(comparison.samples)}};
  AddUnmeasured(comparison, totals);
  if (comparison.has_first_output) {
    totals.push_back(
        {"top-1 agreement",
         absl::StrFormat("%.2f%%", 100 * comparison.top1_agreement)});
  }
  AddAccuracy(comparison, totals);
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
      Columns(LayerRows(comparison)), "\n",
      comparison.outputs.empty() ? "" : Columns(OutputRows(comparison)) + "\n",
      Columns(totals));
}

}  // namespace qcast
