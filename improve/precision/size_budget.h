// The precision search for --max-size: it spends the spare bytes on int8, for
// the weights that lose most for each byte that they save.

#ifndef QCAST_IMPROVE_PRECISION_SIZE_BUDGET_H_
#define QCAST_IMPROVE_PRECISION_SIZE_BUDGET_H_

#include <cstdint>
#include <vector>

#include "improve/candidate.h"

namespace qcast {

// `samples` are by entry point. Without any, the smallest weights go first.
absl::Status SpendBytes(int64_t spare,
                        const std::vector<std::vector<Sample>>& samples,
                        Candidate& candidate);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_SIZE_BUDGET_H_
