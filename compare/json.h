#ifndef QCAST_COMPARE_JSON_H_
#define QCAST_COMPARE_JSON_H_

#include <nlohmann/json_fwd.hpp>

#include "compare/comparison.h"

namespace qcast {

// docs/formats.md lists the keys.
nlohmann::ordered_json ToJsonValue(const Comparison& comparison);

}  // namespace qcast

#endif  // QCAST_COMPARE_JSON_H_
