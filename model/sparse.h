#ifndef QCAST_MODEL_SPARSE_H_
#define QCAST_MODEL_SPARSE_H_

#include "base/status.h"
#include "model/tensor.h"

namespace qcast {

// A sparse constant with all of its elements in place.
absl::StatusOr<Tensor> Densify(const Tensor& tensor);

}  // namespace qcast

#endif  // QCAST_MODEL_SPARSE_H_
