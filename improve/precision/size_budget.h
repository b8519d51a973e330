// The precision search for --max-size: it spends the spare bytes on int8, for
// the weights that lose most for each byte that they save.

#ifndef QCAST_IMPROVE_PRECISION_SIZE_BUDGET_H_
#define QCAST_IMPROVE_PRECISION_SIZE_BUDGET_H_

#include <cstdint>

#include "improve/algorithm.h"

namespace qcast {

// `spare` may be negative. Without samples, the smallest weights go first.
absl::Status SpendBytes(const ImproveContext& context, int64_t spare,
                        Candidate& candidate);

}  // namespace qcast

#endif  // QCAST_IMPROVE_PRECISION_SIZE_BUDGET_H_
