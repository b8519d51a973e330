#ifndef QCAST_FORMATS_MLIR_MLIR_TEXT_H_
#define QCAST_FORMATS_MLIR_MLIR_TEXT_H_

#include <string>

#include "ir/graph.h"

namespace qcast {

// The model as MLIR, for people and tests to read. Operators are in the generic
// form, so `mlir-opt --allow-unregistered-dialect` parses it. Large constants
// are elided.
std::string ToMlir(const Model& model);

}  // namespace qcast

#endif  // QCAST_FORMATS_MLIR_MLIR_TEXT_H_
