#ifndef QCAST_BASE_JSON_CHECK_H_
#define QCAST_BASE_JSON_CHECK_H_

#include <string_view>

#include "base/status.h"

namespace qcast {

// To call before parsing. Fails on text that is no JSON, on nesting far beyond
// real use, and on a key given twice, of which the last would win silently.
absl::Status CheckJson(std::string_view text);

}  // namespace qcast

#endif  // QCAST_BASE_JSON_CHECK_H_
