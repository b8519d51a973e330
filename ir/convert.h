// Converting dense constants, samples and results between element types.

#ifndef QCAST_IR_CONVERT_H_
#define QCAST_IR_CONVERT_H_

#include <vector>

#include "base/status.h"
#include "ir/tensor.h"

namespace qcast {

// The real values that a tensor holds or stands for, as a float32 constant.
absl::StatusOr<Tensor> ToFloat32(const Tensor& tensor);

// A float32 constant in another form. The name stays.
absl::StatusOr<Tensor> Quantize(const Tensor& tensor, const UniformType& type);
Tensor ToFloat16(const Tensor& tensor);

// Whether a type with blocks has a scale for each block of such a matrix.
bool FitsBlocks(const UniformType& type, const Shape& shape);

// The constant in which a file keeps the scales of a matrix in blocks.
Tensor BlockScalesOf(const Tensor& tensor);

// Whether ToFloat32 can read a tensor of this type and these parameters.
bool HasRealValues(const Tensor& tensor);

}  // namespace qcast

#endif  // QCAST_IR_CONVERT_H_
