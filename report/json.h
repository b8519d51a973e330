// Results as JSON, for scripts. docs/formats.md lists the keys.

#ifndef QCAST_REPORT_JSON_H_
#define QCAST_REPORT_JSON_H_

#include <string>

#include "report/placement_info.h"
#include "report/summary.h"

namespace qcast {

std::string ToJson(const ModelInfo& info);
std::string ToJson(const Summary& summary);
std::string ToJson(const Comparison& comparison);
std::string ToJson(const PlacementInfo& info);

}  // namespace qcast

#endif  // QCAST_REPORT_JSON_H_
