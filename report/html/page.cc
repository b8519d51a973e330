// The report's sections, in the order of the page.

#include "report/html/page.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "evaluate/floor.h"
#include "report/html/advice.h"
#include "report/html/charts.h"
#include "report/html/markup.h"
#include "report/html/samples.h"

namespace qcast::report {
namespace {

using absl::StrAppend;
using absl::StrCat;
using absl::StrFormat;
using Layer = Comparison::Layer;

std::string Section(const char* title, const std::string& note,
                    const std::string& body) {
  if (body.empty()) return "";
  return StrCat("<h2>", title, "</h2>",
                note.empty() ? "" : StrCat("<p class=note>", note, "</p>"),
                body, "\n");
}

std::string Cell(const std::string& html) { return StrCat("<td>", html); }
std::string Number(const std::string& html) {
  return StrCat("<td class=n>", html);
}
// The script sorts by the value.
std::string Number(const std::string& html, double value) {
  return StrFormat("<td class=n data-v=%.8g>%s", value, html);
}

std::string Table(const char* header, const std::string& rows,
                  const char* attributes = "") {
  if (rows.empty()) return "";
  return StrCat("<div class=scroll><table", attributes, "><thead><tr>", header,
                "<tbody>", rows, "</table></div>");
}

std::string Card(const std::string& label, const std::string& figure,
                 const std::string& detail) {
  return StrCat("<div class=card><small>", label, "</small><b>", figure,
                "</b><small>", detail, "</small></div>");
}

std::string Count(size_t count, const char* noun) {
  return StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Judgement(const std::optional<Comparison>& check) {
  const auto say = [](const char* tone, const char* word,
                      const std::string& rest) {
    return StrCat("<p class=\"verdict ", tone, "\"><b>", word, "</b> <span>",
                  rest, "</span></p>");
  };
  if (!check) {
    return say("fair", "Not measured.",
               "That needs samples, and a model that qcast can run.");
  }
  const double worst = check->worst_sqnr_db();
  if (check->loses_accuracy()) {
    return say("poor", "Accuracy is lost.",
               check->task ? StrCat("The ", check->task->title,
                                    " is worse by more than chance explains.")
                           : "Top-1 has fallen by more than chance explains.");
  }
  if (check->language && check->language->is_of_texts) {
    const FloorGap gap = FindFloorGap(*check);
    const std::string fact = absl::StrFormat(
        "Its top token is the float model's for %s of the text.",
        Percent(check->language->top_token_agreement));
    if (gap.is_below()) return say("poor", "Far from the float model.", fact);
    return gap.db < kPoorSqnrDb - kGoodSqnrDb
               ? say("good", "Close to the float model.", fact)
               : say("fair", "Noticeably different.", fact);
  }
  if (worst < kPoorSqnrDb) {
    return say("poor", "Far from the float model.",
               "An output's error is over a sixth of its signal.");
  }
  if (!check->unmeasured.empty()) {
    return say("fair", "Not measured.",
               "An output lies behind an operator that qcast cannot run, or "
               "that picks boxes.");
  }
  if (worst >= kGoodSqnrDb) {
    return say("good", "Close to the float model.",
               "Every output's error is 3% of its signal or less.");
  }
  return say("fair", "Noticeably different.",
             check->accuracy ? "These samples show no clear loss of top-1, but "
                               "an output's error is over 3% of its signal."
                             : "An output's error is over 3% of its signal. "
                               "Check that your task can bear it.");
}

std::string Cards(const Summary& summary) {
  const ModelInfo& model = summary.model;
  std::string cards =
      Card("Size", SizeText(model.size_bytes),
           StrCat(Percent(static_cast<double>(model.size_bytes) /
                              static_cast<double>(summary.source_size_bytes),
                          0),
                  " of ", SizeText(summary.source_size_bytes)));
  if (summary.predicted_speed)
    cards +=
        Card("Predicted speed", StrFormat("%.2fx", *summary.predicted_speed),
             "of the original's");
  const bool is_fitted = summary.samples > 0 || !summary.accuracy.steps.empty();
  if (const std::optional<Comparison>& check = summary.check;
      check && !check->outputs.empty()) {
    cards +=
        Card(check->outputs.size() > 1 ? "SQNR of the worst output" : "SQNR",
             Decibels(check->worst_sqnr_db()),
             StrCat("on ", Count(check->samples,
                                 is_fitted ? "held-out sample" : "sample")));
    if (const auto& task = check->task) {
      cards += Card(task->title, Percent(task->of_quantized),
                    task->has_labels
                        ? StrFormat("float %s; %.1f to %.1f points lost",
                                    Percent(task->of_float),
                                    100 * task->drop.low, 100 * task->drop.high)
                        : "with the float model as the truth");
    } else if (const auto& accuracy = check->accuracy) {
      const Share& drop = accuracy->top1_drop;
      cards +=
          Card("Top-1 accuracy", Percent(accuracy->top1.of_quantized.value),
               StrFormat("float %s; %.1f to %.1f points lost",
                         Percent(accuracy->top1.of_float.value), 100 * drop.low,
                         100 * drop.high));
    } else if (const auto& language = check->language;
               language && language->float_perplexity) {
      cards += Card("Perplexity",
                    absl::StrFormat("%.2f", *language->quantized_perplexity),
                    absl::StrFormat("float: %.2f; KL divergence %.3f",
                                    *language->float_perplexity,
                                    language->kl_divergence));
    } else if (check->has_classes) {
      cards += Card("Top-1 agreement", Percent(check->top1_agreement),
                    "with the float model");
    }
  }
  cards += Card("Float operators",
                StrCat(std::ranges::count(model.operators, true,
                                          &ModelInfo::Op::is_float)),
                StrCat("of ", model.operators.size(), ", in ",
                       ToString(summary.mode), " mode"));
  return StrCat("<div class=cards>", cards, "</div>");
}

std::string NextSteps(const Summary& summary) {
  if (!summary.check || !summary.check->unmeasured.empty()) return "";
  std::string rows;
  for (const auto& [flags, reason] : Advise(summary)) {
    StrAppend(&rows, "<tr><td width=42%><code>", Escaped(flags), "</code>",
              Cell(Escaped(reason)));
  }
  return Section("What to try next", "",
                 rows.empty()
                     ? "<p>Nothing: these samples show no need.</p>"
                     : Table("<th>Add to <code>quantize</code><th>Why", rows));
}

std::string Plans(const std::vector<Summary::Plan>& plans) {
  if (plans.size() < 2) return "";
  std::string rows;
  for (int number = 0; const auto& [flags, sqnr_db, speed, size] : plans) {
    StrAppend(&rows, "<tr>", Number(StrCat(++number)),
              Cell(flags.empty() ? "as written"
                                 : StrCat("<code>", Escaped(flags), "</code>")),
              Number(Decibels(sqnr_db)),
              Number(speed ? StrFormat("%.2fx", *speed) : ""),
              Number(SizeText(size)));
  }
  return Section("Other plans",
                 "SQNR is the worst output's, on a few held-out samples. A "
                 "budget searches anew, so it gives about that plan.",
                 StrCat(plans[0].predicted_speed ? PlansChart(plans, true) : "",
                        PlansChart(plans, false),
                        Table("<th class=n>Plan<th>Flags<th class=n>SQNR<th "
                              "class=n>Speed<th class=n>Size",
                              rows)));
}

std::string Repair(const AccuracyLog& log) {
  if (!log.repair) return "";
  return Section("Repair", "",
                 StrCat("<p>At first ", Escaped(log.repair->cause),
                        ". So qcast ", log.repair->Deeds(), ".</p>"));
}

std::string Warnings(const Summary& summary) {
  std::string items;
  for (const std::string& warning : summary.warnings) {
    StrAppend(&items, "<li>", Escaped(warning));
  }
  return Section("Warnings", "",
                 items.empty() ? "" : StrCat("<ul>", items, "</ul>"));
}

std::string Depth(const Comparison& check) {
  return Section(
      "Error along the depth",
      "Higher SQNR is better: 6&nbsp;dB is one bit. <i>Own error</i> is a "
      "layer's when its inputs are exact. <i>Blame</i> is the share of the "
      "outputs' error that goes if that layer alone stays float.",
      check.layers.empty() ? "" : DepthChart(check.layers));
}

std::string MostToBlame(const Comparison& check) {
  constexpr size_t kShown = 3;
  const std::vector<const Layer*> blamed = check.LayersByBlame();
  std::string cards;
  for (const Layer* layer : blamed | std::views::take(kShown)) {
    StrAppend(&cards, "<div class=card><b>", Percent(*layer->blame, 0),
              "</b><small>layer ", layer - check.layers.data(), ", ",
              Escaped(layer->op), " in ", layer->precision, "</small><p>",
              Name(layer->name), "</p>", HistogramChart(*layer, true));
    if (!layer->range.empty()) {
      absl::StrAppendFormat(
          &cards, "<small>range %.3g to %.3g: %s clipped, %s unused</small>",
          layer->range.min, layer->range.max, Percent(layer->clipped_share, 2),
          Percent(layer->unused_share(), 0));
    }
    cards += "</div>";
  }
  return Section(
      "Most to blame",
      StrCat("Measured on ", Count(check.blame_samples, "sample"),
             ". The bars count float values, on a logarithmic scale. The shade "
             "is the range that the codes cover."),
      cards.empty() ? ""
                    : StrCat("<div class=\"cards wide\">", cards, "</div>"));
}

std::string Outputs(const Comparison& check) {
  std::string rows;
  for (const Comparison::Output& output : check.outputs) {
    const ErrorSums& error = output.error;
    const auto& slice = output.worst_slice;
    StrAppend(
        &rows, "<tr>", Cell(Name(output.name)),
        Number(StrFormat("%s <small>&plusmn; %.1f</small>",
                         Decibels(error.sqnr_db()), output.sqnr_error_db)),
        Number(StrFormat("%.5f", error.cosine())),
        Number(StrFormat("%.4g", error.max_abs_error)),
        Number(slice ? StrCat(Decibels(slice->sqnr_db), " at index ",
                              slice->index, " of axis ", slice->axis)
                     : ""));
  }
  for (const std::string& name : check.unmeasured) {
    StrAppend(&rows, "<tr>", Cell(Name(name)),
              "<td class=n colspan=4>not measured");
  }
  return Section(
      "Outputs", "SQNR is given with its standard error.",
      Table("<th>Output<th class=n>SQNR<th class=n>Cosine<th class=n>"
            "Largest error<th class=n>Worst channel or slice",
            rows));
}

std::string Accuracy(const Comparison& check) {
  if (!check.accuracy) return "";
  const auto cell = [](const Share& share) {
    return Number(StrCat(Percent(share.value), " <small>(", Percent(share.low),
                         " to ", Percent(share.high), ")</small>"));
  };
  const auto row = [&](const char* name, const Comparison::Score& score) {
    return StrCat("<tr>", Cell(name), cell(score.of_float),
                  cell(score.of_quantized));
  };
  const auto& top5 = check.accuracy->top5;
  return Section("Accuracy", "With 95% confidence intervals.",
                 Table("<th><th class=n>Float<th class=n>Quantized",
                       row("Top-1", check.accuracy->top1) +
                           (top5 ? row("Top-5", *top5) : "")));
}

std::string Samples(const std::optional<TaskScore>& task) {
  if (!task) return "";
  return Section("Worst samples",
                 StrCat("Those on which the two models differ most. Read as: ",
                        Escaped(task->reading), "."),
                 WorstSamples(*task));
}

std::string Changes(const Comparison& check) {
  constexpr size_t kShown = 200;
  if (check.changes.empty()) return "";
  std::string rows;
  for (const auto& change : check.changes | std::views::take(kShown)) {
    StrAppend(&rows, "<tr>", Cell(Name(change.sample)),
              Number(StrCat(change.float_class)),
              Number(StrCat(change.quantized_class)),
              Number(change.label ? StrCat(*change.label) : ""));
  }
  return StrCat("<p><details><summary>", Count(check.changes.size(), "sample"),
                " changed class",
                check.changes.size() > kShown ? "; --json lists them all" : "",
                "</summary>",
                Table("<th>Sample<th class=n>Float<th class=n>Quantized"
                      "<th class=n>Label",
                      rows),
                "</details>");
}

std::string Techniques(const AccuracyLog& log) {
  std::string rows;
  for (const auto& [name, gain_db, is_kept] : log.steps) {
    StrAppend(&rows, "<tr>", Cell(Escaped(name)),
              Number(StrFormat("%+.1f&nbsp;dB", gain_db)),
              Number(is_kept ? "kept" : "left out"));
  }
  return Section("What each step bought",
                 StrCat("What leaving it out would lose, on up to ",
                        Count(log.held_out_samples, "sample"),
                        " held out of it, before any final softmax."),
                 Table("<th>Step<th class=n>Gain<th class=n>", rows)) +
         Section("Accuracy against cost",
                 "The SQNR of the worst output, for each model that the search "
                 "tried.",
                 log.trials.empty() ? "" : BudgetChart(log.trials));
}

std::string LayerRow(size_t index, const Layer& layer) {
  const std::string none = Number("");
  const auto error = [](const ErrorSums& sums) {
    return Number(Decibels(sums.sqnr_db()), sums.sqnr_db());
  };
  const auto share = [](double value, int digits) {
    return Number(Percent(value, digits), value);
  };
  return StrCat(
      "<tr id=l", index, ">", Number(StrCat(index), static_cast<double>(index)),
      Cell(Name(layer.name)), Cell(Escaped(layer.op)), Cell(layer.precision),
      error(layer.error), layer.own_error ? error(*layer.own_error) : none,
      layer.blame ? share(*layer.blame, 1) : none,
      layer.range.empty()
          ? none + none
          : share(layer.clipped_share, 2) + share(layer.unused_share(), 0),
      Cell(HistogramChart(layer, false)), "\n");
}

std::string Layers(const Comparison& check) {
  std::string rows;
  for (size_t i = 0; i < check.layers.size(); ++i) {
    rows += LayerRow(i, check.layers[i]);
  }
  if (rows.empty()) return "";
  return Section(
      "Layers", "Click a heading to sort.",
      "<input id=filter type=search placeholder=\"Filter by name, operator or "
      "precision\" aria-label=Filter>" +
          Table("<th class=n aria-sort=ascending><button>#</button>"
                "<th><button>Name</button><th><button>Operator</button>"
                "<th><button>Precision</button>"
                "<th class=n><button>Built up</button>"
                "<th class=n><button>Own</button>"
                "<th class=n data-falling><button>Blame</button>"
                "<th class=n data-falling><button>Clipped</button>"
                "<th class=n data-falling><button>Unused</button>"
                "<th>Values and range",
                rows, " id=layers"));
}

std::string Floats(const Summary& summary) {
  const std::string usual =
      summary.mode == Mode::kStatic
          ? "the file does not say"
          : StrCat(ToString(summary.mode), " mode keeps activations float");
  std::map<std::string, std::vector<const ModelInfo::Op*>> by_reason;
  for (const ModelInfo::Op& op : summary.model.operators) {
    if (op.is_float) {
      by_reason[op.reason.empty() ? usual : op.reason].push_back(&op);
    }
  }
  std::string rows;
  for (const auto& [reason, operators] : by_reason) {
    std::map<std::string, int> counts;
    std::string names;
    for (const ModelInfo::Op* op : operators) {
      ++counts[op->type];
      StrAppend(&names, Escaped(op->type), " ", Name(op->name), "<br>");
    }
    const std::string types =
        absl::StrJoin(counts, ", ", [](std::string* out, const auto& entry) {
          StrAppend(out, entry.second, "&nbsp;", Escaped(entry.first));
        });
    StrAppend(&rows, "<tr><td width=42%>", Escaped(reason),
              Cell(StrCat("<details><summary>", types, "</summary>", names,
                          "</details>")));
  }
  return Section("What stayed float", "",
                 rows.empty() ? "<p>No operator.</p>"
                              : Table("<th>Why<th>Operators", rows));
}

std::string Continuation(const Comparison& check) {
  const auto& text = check.continuation;
  if (!text) return "";
  return Section("A generated text", "Each model always takes its top token.",
                 Table("<th>Prompt<th>Float<th>Quantized",
                       StrCat("<tr>", Cell(Escaped(text->prompt)),
                              Cell(Escaped(text->of_float)),
                              Cell(Escaped(text->of_quantized)))));
}

}  // namespace
}  // namespace qcast::report

namespace qcast {

std::string ToHtml(const Summary& summary, const std::string& title) {
  const Comparison unmeasured;
  const Comparison& check = summary.check ? *summary.check : unmeasured;
  return absl::StrCat(
      "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport "
      "content=\"width=device-width,initial-scale=1\"><link rel=icon "
      "href=\"data:,\"><title>",
      report::Escaped(title), ": quantization report</title><style>",
      report::kStyle, "</style>\n<h1>", report::Escaped(title),
      "</h1><p class=note>Quantization report by qcast</p>",
      report::Judgement(summary.check), report::Cards(summary),
      report::Repair(summary.accuracy), report::NextSteps(summary),
      report::Warnings(summary), report::Plans(summary.plans),
      report::Continuation(check), report::Depth(check),
      report::MostToBlame(check), report::Outputs(check),
      report::Accuracy(check), report::Changes(check),
      report::Samples(check.task), report::Techniques(summary.accuracy),
      report::Layers(check), report::Floats(summary), "<script>",
      report::kScript, "</script></html>\n");
}

}  // namespace qcast
