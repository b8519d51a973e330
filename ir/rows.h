// Parts of a constant along its first axis.

#ifndef QCAST_IR_ROWS_H_
#define QCAST_IR_ROWS_H_

#include <cstdint>

#include "base/status.h"
#include "ir/tensor.h"

namespace qcast {

// The part of a type that is for some rows of `width` values each.
absl::StatusOr<UniformType> TypeOfRows(const UniformType& type, int64_t first,
                                       int64_t count, int64_t width);

// Of a dense constant. The first of them starts on a byte.
absl::StatusOr<Tensor> RowsOf(Tensor constant, int64_t first, int64_t count);

}  // namespace qcast

#endif  // QCAST_IR_ROWS_H_
