#ifndef QCAST_DATA_PARAMS_H_
#define QCAST_DATA_PARAMS_H_

#include "base/os/file.h"
#include "formats/mlir/params.h"

namespace qcast {

// The arrays of an .npz or a safetensors file. The content tells which it is.
absl::StatusOr<Params> ReadParams(const InputFile& input);

}  // namespace qcast

#endif  // QCAST_DATA_PARAMS_H_
