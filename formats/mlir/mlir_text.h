#ifndef QCAST_FORMATS_MLIR_MLIR_TEXT_H_
#define QCAST_FORMATS_MLIR_MLIR_TEXT_H_

#include <string>

#include "ir/graph.h"

namespace qcast {

struct MlirOptions {
  // Leaves out large constants, so that people can read the rest.
  bool elides = false;
  // Writes the casts between floats and codes as quant.qcast and quant.dcast.
  bool shows_casts = false;
};

// The model in the `tfl` dialect. Operators are in the generic form, so
// `mlir-opt --allow-unregistered-dialect` parses it too.
std::string ToMlir(const Model& model, const MlirOptions& options = {});

}  // namespace qcast

#endif  // QCAST_FORMATS_MLIR_MLIR_TEXT_H_
