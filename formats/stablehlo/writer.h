#ifndef QCAST_FORMATS_STABLEHLO_WRITER_H_
#define QCAST_FORMATS_STABLEHLO_WRITER_H_

#include <vector>

#include "base/buffer.h"
#include "base/status.h"
#include "ir/graph.h"

namespace qcast {

// The model as the pieces of a StableHLO module's text. Its first entry point
// is `main`.
absl::StatusOr<std::vector<Buffer>> ToStablehlo(const Model& model);

}  // namespace qcast

#endif  // QCAST_FORMATS_STABLEHLO_WRITER_H_
