// The report's charts, as inline SVG.

#ifndef QCAST_REPORT_HTML_CHARTS_H_
#define QCAST_REPORT_HTML_CHARTS_H_

#include <string>
#include <vector>

#include "evaluate/comparison.h"
#include "improve/accuracy_log.h"
#include "report/summary.h"

namespace qcast::report {

// Built-up error, own error and blame, layer by layer.
std::string DepthChart(const std::vector<Comparison::Layer>& layers);

// A tensor's values over its chosen range. The small form has no labels.
std::string HistogramChart(const Comparison::Layer& layer, bool is_large);

// SQNR against the predicted speed, or else against the size. The points are
// numbered from one.
std::string PlansChart(const std::vector<Summary::Plan>& plans, bool by_speed);

std::string BudgetChart(const std::vector<AccuracyLog::Trial>& trials);

}  // namespace qcast::report

#endif  // QCAST_REPORT_HTML_CHARTS_H_
