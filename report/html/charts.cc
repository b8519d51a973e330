#include "report/html/charts.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "report/html/markup.h"

namespace qcast::report {
namespace {

using absl::StrAppendFormat;

constexpr double kWidth = 1100;
constexpr double kLeft = 56;
constexpr double kRight = kWidth - 12;
// Beyond these, differences say nothing more.
constexpr double kLowestDb = -10;
constexpr double kHighestDb = 70;

// Maps values to places along an axis.
struct Axis {
  double operator()(double value) const {
    return from +
           (to - from) * (std::clamp(value, low, high) - low) / (high - low);
  }

  double low;
  double high;
  double from;
  double to;
};

// From a multiple of `step` to another, around all the values.
Axis DecibelAxis(const std::vector<double>& values, double step,
                 double bottom) {
  const auto [least, most] = std::ranges::minmax(values);
  const double low =
      step * std::floor(std::clamp(least, kLowestDb, kHighestDb - step) / step);
  const double high = step * std::ceil(std::min(most, kHighestDb) / step);
  return {low, std::max(high, low + step), bottom, 28};
}

std::string Open(double width, double height, const char* label) {
  return absl::StrFormat(
      R"(<svg class="chart" viewBox="0 0 %g %g" role="img" aria-label="%s">)",
      width, height, label);
}

void AddText(double x, double y, const char* anchor, const std::string& text,
             std::string& svg) {
  StrAppendFormat(&svg, R"(<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>)",
                  x, y, anchor, text);
}

void AddRule(double y, const std::string& label, std::string& svg) {
  StrAppendFormat(&svg, R"(<path class="grid" d="M%g %.1fH%g"/>)", kLeft, y,
                  kRight);
  AddText(kLeft - 6, y + 4, "end", label, svg);
}

void AddRules(const Axis& y, double step, std::string& svg) {
  for (int i = 0; y.low + i * step <= y.high; ++i) {
    const double value = y.low + i * step;
    AddRule(y(value), absl::StrCat(value, " dB"), svg);
  }
}

// The histogram's counts in equal cells.
std::vector<double> Cells(const Comparison::Layer& layer, const Range& shown,
                          int size) {
  const Axis place = {shown.min, shown.max, 0, size - 1e-6};
  std::vector<double> cells(size);
  for (const auto& [low, high, count] :
       layer.histogram.Within(layer.observed)) {
    const double from = place(low);
    const double to = place(high);
    for (auto cell = static_cast<int>(from); cell <= to; ++cell) {
      const double overlap =
          std::min<double>(to, cell + 1) - std::max<double>(from, cell);
      cells[cell] += to > from ? count * overlap / (to - from) : count;
    }
  }
  return cells;
}

}  // namespace

std::string DepthChart(const std::vector<Comparison::Layer>& layers) {
  constexpr double kStep = 10;
  constexpr double kBlameBase = 312;
  constexpr double kBlameHeight = 60;
  std::vector<double> values;
  double most_blame = 0.01;
  for (const Comparison::Layer& layer : layers) {
    values.push_back(layer.error.sqnr_db());
    most_blame = std::max(most_blame, layer.blame.value_or(0));
  }
  const Axis y = DecibelAxis(values, kStep, 228);
  const double width = (kRight - kLeft) / static_cast<double>(layers.size());
  std::string svg = Open(kWidth, 336, "SQNR and blame along the depth");
  svg +=
      R"(<path class="line" d="M56 10h20"/><text x="82" y="14">built up</text>
<circle class="own" cx="160" cy="10" r="3.5"/><text x="170" y="14">own error</text>
<path class="blame" d="M254 4h10v12h-10z"/><text x="270" y="14">blame</text>)";
  AddRules(y, kStep, svg);
  AddRule(kBlameBase, "0%", svg);
  AddRule(kBlameBase - kBlameHeight, Percent(most_blame, 0), svg);
  AddText(kLeft, 330, "start", "input", svg);
  AddText(kRight, 330, "end", "output", svg);
  std::string line;
  std::string marks;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Comparison::Layer& layer = layers[i];
    const double x = kLeft + (static_cast<double>(i) + 0.5) * width;
    StrAppendFormat(&line, "%.1f,%.1f ", x, y(values[i]));
    if (layer.own_error && layer.own_error->sqnr_db() <= y.high) {
      StrAppendFormat(
          &marks, R"(<circle class="own" cx="%.1f" cy="%.1f" r="%.1f"/>)", x,
          y(layer.own_error->sqnr_db()), std::clamp(width / 2, 2.0, 3.5));
    }
    if (layer.blame > 0) {
      const double bar = std::clamp(width * 0.7, 2.0, 24.0);
      StrAppendFormat(
          &marks, R"(<path class="blame" d="M%.1f %gv%.1fh%.1fV%gz"/>)",
          x - bar / 2, kBlameBase, -kBlameHeight * *layer.blame / most_blame,
          bar, kBlameBase);
    }
    StrAppendFormat(
        &marks,
        R"(<a href="#l%d"><path class="hit" d="M%.1f 24h%.2fV%gh%.2fz"><title>%d %s: %s</title></path></a>)",
        i, x - width / 2, width, kBlameBase, -width, i, Escaped(layer.op),
        Decibels(values[i]));
  }
  return absl::StrCat(svg, R"(<polyline class="line" points=")", line, "\"/>",
                      marks, "</svg>");
}

std::string HistogramChart(const Comparison::Layer& layer, bool is_large) {
  const Range shown = layer.observed.Union(layer.range);
  if (layer.observed.empty() || !(shown.min < shown.max)) return "";
  const int size = is_large ? 80 : 35;
  const int width = 4 * size;
  const int height = is_large ? 80 : 24;
  std::string svg = Open(width, height + (is_large ? 18 : 0), "Histogram");
  if (!layer.range.empty()) {
    const Axis x = {shown.min, shown.max, 0, static_cast<double>(width)};
    StrAppendFormat(&svg, R"(<path class="band" d="M%.1f 0H%.1fV%dH%.1fz"/>)",
                    x(layer.range.min), x(layer.range.max), height,
                    x(layer.range.min));
  }
  const std::vector<double> cells = Cells(layer, shown, size);
  // On a logarithmic scale the tails show, and they decide the range.
  const double tallest = std::log1p(std::max(std::ranges::max(cells), 1.0));
  StrAppendFormat(&svg, R"(<path class="bars" d="M0 %d)", height);
  for (const double count : cells) {
    StrAppendFormat(
        &svg, "V%.0fh4",
        height - std::ceil(0.9 * height * std::log1p(count) / tallest));
  }
  StrAppendFormat(&svg, R"(V%dz"/><title>values %.4g to %.4g)", height,
                  layer.observed.min, layer.observed.max);
  if (!layer.range.empty()) {
    StrAppendFormat(&svg, ", range %.4g to %.4g", layer.range.min,
                    layer.range.max);
  }
  svg += "</title>";
  if (is_large) {
    AddText(0, height + 14, "start", absl::StrFormat("%.3g", shown.min), svg);
    AddText(width, height + 14, "end", absl::StrFormat("%.3g", shown.max), svg);
  }
  return svg + "</svg>";
}

std::string PlansChart(const std::vector<Summary::Plan>& plans, bool by_speed) {
  constexpr double kStep = 5;
  constexpr double kBottom = 170;
  constexpr int kTicks = 5;
  std::vector<double> values;
  std::vector<double> places;
  for (const Summary::Plan& plan : plans) {
    values.push_back(plan.sqnr_db);
    places.push_back(by_speed ? plan.predicted_speed.value_or(0)
                              : static_cast<double>(plan.size_bytes));
  }
  const Axis y = DecibelAxis(values, kStep, kBottom);
  const Axis x = {0, 1.05 * std::ranges::max(places), kLeft + 16, kRight - 16};
  std::string svg =
      Open(kWidth, 210,
           by_speed ? "Accuracy against speed" : "Accuracy against size");
  AddRules(y, kStep, svg);
  for (int tick = 0; tick <= kTicks; ++tick) {
    const double place = x.high * tick / kTicks;
    AddText(x(place), kBottom + 18, "middle",
            by_speed ? absl::StrFormat("%.1fx", place)
                     : SizeText(static_cast<int64_t>(place)),
            svg);
  }
  AddText(
      kWidth / 2, kBottom + 36, "middle",
      by_speed ? "predicted speed, as a multiple of the original's" : "size",
      svg);
  for (size_t i = plans.size(); i-- > 0;) {
    StrAppendFormat(
        &svg,
        R"(<circle class="%s" cx="%.1f" cy="%.1f" r="5"><title>%s</title></circle>)",
        i == 0 ? "own" : "bars", x(places[i]), y(values[i]),
        i == 0 ? "written" : Escaped(plans[i].flags));
    AddText(x(places[i]) + 8, y(values[i]) + 4, "start", absl::StrCat(i + 1),
            svg);
  }
  return svg + "</svg>";
}

std::string BudgetChart(const std::vector<AccuracyLog::Trial>& trials) {
  constexpr double kStep = 5;
  constexpr double kBottom = 220;
  constexpr int kTicks = 5;
  std::vector<double> values;
  double most = 0;
  for (const AccuracyLog::Trial& trial : trials) {
    values.push_back(trial.sqnr_db);
    most = std::max(most, trial.cost);
  }
  const Axis y = DecibelAxis(values, kStep, kBottom);
  const Axis x = {0, std::floor(most * 20 + 1) / 20, kLeft + 16, kRight - 16};
  std::string svg = Open(kWidth, 260, "Accuracy against cost");
  svg +=
      R"(<circle class="bars" cx="60" cy="10" r="4"/><text x="70" y="14">tried</text>
<circle class="own" cx="128" cy="10" r="6"/><text x="140" y="14">written</text>)";
  AddRules(y, kStep, svg);
  for (int tick = 0; tick <= kTicks; ++tick) {
    const double cost = x.high * tick / kTicks;
    AddText(x(cost), kBottom + 18, "middle", Percent(cost, 0), svg);
  }
  AddText(kWidth / 2, kBottom + 36, "middle",
          "share of the work and the weights that is raised", svg);
  for (const bool is_chosen : {false, true}) {
    for (const AccuracyLog::Trial& trial : trials) {
      if (trial.is_chosen != is_chosen) continue;
      StrAppendFormat(
          &svg,
          R"(<circle class="%s" cx="%.1f" cy="%.1f" r="%d"><title>%d operators raised: %s</title></circle>)",
          is_chosen ? "own" : "bars", x(trial.cost), y(trial.sqnr_db),
          is_chosen ? 6 : 4, trial.raised_operators, Decibels(trial.sqnr_db));
    }
  }
  return svg + "</svg>";
}

}  // namespace qcast::report
