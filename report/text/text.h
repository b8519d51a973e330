// Results as text for people.

#ifndef QCAST_REPORT_TEXT_TEXT_H_
#define QCAST_REPORT_TEXT_TEXT_H_

#include <string>

#include "report/placement_info.h"
#include "report/summary.h"

namespace qcast {

// Keeps a name from a model or a file from steering the terminal.
std::string Printable(std::string text);

std::string SizeLine(const Summary& summary, const std::string& output);
std::string ToText(const Summary& summary, const std::string& output);
std::string ToText(const ModelInfo& info);
std::string ToText(const Comparison& comparison);
std::string ToText(const PlacementInfo& info);

}  // namespace qcast

#endif  // QCAST_REPORT_TEXT_TEXT_H_
