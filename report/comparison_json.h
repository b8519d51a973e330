#ifndef QCAST_REPORT_COMPARISON_JSON_H_
#define QCAST_REPORT_COMPARISON_JSON_H_

#include <nlohmann/json_fwd.hpp>

#include "evaluate/comparison.h"

namespace qcast {

// docs/formats.md lists the keys.
nlohmann::ordered_json ToJsonValue(const Comparison& comparison);

}  // namespace qcast

#endif  // QCAST_REPORT_COMPARISON_JSON_H_
