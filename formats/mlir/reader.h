#ifndef QCAST_FORMATS_MLIR_READER_H_
#define QCAST_FORMATS_MLIR_READER_H_

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "formats/mlir/params.h"
#include "ir/graph.h"

namespace qcast {

// What a module says beyond the graph. It is the model's extras, unless the
// module is of the `tfl` dialect.
struct StablehloSource {
  // By signature: the types of its inputs and then of its outputs, which the
  // graph has as float32 if they are other floats.
  std::vector<std::vector<ElementType>> port_types;
  // Whether it computes in floats of 16 bits, and has its constants rounded so.
  bool has_halves = false;
};

// Whether it starts as MLIR text does.
bool IsMlirText(std::string_view file);

// Fails, with the way to get the text, for MLIR that is not text.
absl::Status CheckNotBytecode(std::string_view file);

// StableHLO or the `tfl` dialect. The arguments that `params` has become
// constants.
absl::StatusOr<Model> ParseMlir(std::string_view text,
                                const Params& params = {});

}  // namespace qcast

#endif  // QCAST_FORMATS_MLIR_READER_H_
