#include "report/html/samples.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "report/html/markup.h"

namespace qcast::report {
namespace {

using absl::StrAppend;
using absl::StrAppendFormat;
using Answer = TaskScore::Answer;
using Example = TaskScore::Example;

// The drawing's own units, in which text has one size for every model.
constexpr double kPlotWidth = 360;

double HeightOf(const Example& example) {
  return kPlotWidth * example.height / example.width;
}

std::string Image(const std::string& png, double height,
                  const std::string& attributes) {
  return absl::StrFormat(
      "<image %s width=%g height=%.1f preserveAspectRatio=none "
      "href=\"data:image/png;base64,%s\"/>",
      attributes, kPlotWidth, height, absl::Base64Escape(png));
}

// The golden angle keeps the colours of near numbers apart.
int Hue(int64_t number) {
  return static_cast<int>(std::abs(number) % 360 * 137 % 360);
}

std::string Shapes(const TaskScore& task, const Answer& answer, double height) {
  std::string svg;
  if (!answer.mask.empty()) svg = Image(answer.mask, height, "class=mask");
  // The best come last, and so lie on top.
  for (auto one = answer.boxes.rbegin(); one != answer.boxes.rend(); ++one) {
    const auto& [box, category, score] = *one;
    const auto name = task.class_names.find(category);
    std::string caption = name == task.class_names.end() || name->second.empty()
                              ? absl::StrCat(category)
                              : Escaped(name->second);
    if (score > 0) StrAppend(&caption, ": ", Percent(score, 0));
    StrAppendFormat(
        &svg,
        "<g color=\"hsl(%d 95%% 65%%)\"><rect x=%.1f y=%.1f "
        "width=%.1f height=%.1f /><text x=%.1f y=%.1f>%s</text></g>",
        Hue(category), box.left * kPlotWidth, box.top * height,
        box.width() * kPlotWidth, box.height() * height,
        std::max(box.left, 0.0) * kPlotWidth,
        std::max(box.top * height - 4, 12.0), caption);
  }
  for (const auto& [x, y] : answer.points) {
    if (std::isfinite(x + y))
      StrAppendFormat(&svg, "<circle cx=%.1f cy=%.1f r=3 />", x * kPlotWidth,
                      y * height);
  }
  return svg;
}

std::string Figure(const TaskScore& task, const Example& example,
                   const char* caption, const Answer& answer) {
  std::string body = absl::StrCat("<p>", Escaped(answer.text), "</p>");
  if (!example.picture.empty()) {
    const double height = HeightOf(example);
    body = absl::StrFormat(
        "<svg viewBox=\"0 0 %g %.1f\" role=img aria-label=\"%s\"><use "
        "href=\"#s%d\"/>%s</svg>",
        kPlotWidth, height, caption, example.index,
        Shapes(task, answer, height));
  }
  return absl::StrCat("<figure><figcaption>", caption, "</figcaption>", body,
                      "</figure>");
}

}  // namespace

std::string WorstSamples(const TaskScore& task) {
  std::string html;
  for (const Example& example : task.worst) {
    StrAppendFormat(&html, "<p>%s <small>differs by %.2f points</small></p>",
                    Name(example.sample), 100 * example.difference);
    if (!example.picture.empty()) {
      StrAppend(&html, "<svg class=hidden><defs>",
                Image(example.picture, HeightOf(example),
                      absl::StrCat("id=s", example.index)),
                "</defs></svg>");
    } else if (example.of_float.text == example.of_quantized.text) {
      continue;
    }
    StrAppend(
        &html, "<div class=sample>",
        example.of_labels ? Figure(task, example, "Labels", *example.of_labels)
                          : "",
        Figure(task, example, "Float", example.of_float),
        Figure(task, example, "Quantized", example.of_quantized), "</div>\n");
  }
  return html;
}

}  // namespace qcast::report
