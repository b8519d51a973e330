// The report's charts, as inline SVG.

#ifndef QCAST_REPORT_HTML_CHARTS_H_
#define QCAST_REPORT_HTML_CHARTS_H_

#include <string>
#include <vector>

#include "evaluate/comparison.h"
#include "improve/accuracy_log.h"

namespace qcast::report {

// Built-up error, own error and blame, layer by layer.
std::string DepthChart(const std::vector<Comparison::Layer>& layers);

// A tensor's values over its chosen range. The small form has no labels.
std::string HistogramChart(const Comparison::Layer& layer, bool is_large);

std::string BudgetChart(const std::vector<AccuracyLog::Trial>& trials);

}  // namespace qcast::report

#endif  // QCAST_REPORT_HTML_CHARTS_H_
