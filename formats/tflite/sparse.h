#ifndef QCAST_FORMATS_TFLITE_SPARSE_H_
#define QCAST_FORMATS_TFLITE_SPARSE_H_

#include "base/status.h"
#include "ir/tensor.h"

namespace qcast {

// A sparse constant with all of its elements in place.
absl::StatusOr<Tensor> Densify(const Tensor& tensor);

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_SPARSE_H_
