// Weights that a module takes as arguments.

#ifndef QCAST_FORMATS_MLIR_PARAMS_H_
#define QCAST_FORMATS_MLIR_PARAMS_H_

#include <string>
#include <vector>

#include "base/status.h"
#include "ir/tensor.h"

namespace qcast {

// Constants with names.
using Params = std::vector<Tensor>;

// For each argument, its array or null. An array's name is the argument's path,
// or the end of it, in any punctuation: p['dense']['w'] takes "dense/w" too.
absl::StatusOr<std::vector<const Tensor*>> MatchParams(
    const std::vector<std::string>& arguments, const Params& params);

}  // namespace qcast

#endif  // QCAST_FORMATS_MLIR_PARAMS_H_
