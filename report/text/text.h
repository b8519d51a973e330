// Results as text for people.

#ifndef QCAST_REPORT_TEXT_TEXT_H_
#define QCAST_REPORT_TEXT_TEXT_H_

#include <string>

#include "report/placement_info.h"
#include "report/summary.h"
#include "report/text/columns.h"

namespace qcast {

std::string SizeLine(const Summary& summary, const std::string& output);
std::string ToText(const Summary& summary, const std::string& output);
std::string ToText(const ModelInfo& info);
std::string ToText(const Comparison& comparison);
std::string ToText(const PlacementInfo& info);

void AddUnmeasured(const Comparison& comparison, Rows& rows);
// Top-1 and top-5, if there were labels.
void AddAccuracy(const Comparison& comparison, Rows& rows);

}  // namespace qcast

#endif  // QCAST_REPORT_TEXT_TEXT_H_
