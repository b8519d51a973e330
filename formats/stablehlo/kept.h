#ifndef QCAST_FORMATS_STABLEHLO_KEPT_H_
#define QCAST_FORMATS_STABLEHLO_KEPT_H_

#include <map>
#include <string>

#include "base/status.h"
#include "ir/graph.h"

namespace qcast {

// The extras of a CUSTOM operator that stands for an operation which the graph
// has no operators for. Its text is in a function of the same operands.
struct Kept {
  std::string symbol;
  // By symbol: the text of that function, and of those that it calls.
  std::map<std::string, std::string> functions;
  bool has_effects = false;
};

// Fails if the model has such an operator, which a .tflite file cannot hold.
absl::Status CheckNoneKept(const Model& model);

}  // namespace qcast

#endif  // QCAST_FORMATS_STABLEHLO_KEPT_H_
