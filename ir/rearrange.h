// Moving the elements of dense constants. Scales along an axis move with it.

#ifndef QCAST_IR_REARRANGE_H_
#define QCAST_IR_REARRANGE_H_

#include <optional>
#include <vector>

#include "ir/tensor.h"

namespace qcast {

// Axis i of the result is axis order[i] of the constant.
Tensor Transposed(const Tensor& constant, const std::vector<int>& order);

// By NumPy's rule. It does not stretch an axis that has scales.
Tensor BroadcastTo(const Tensor& constant, const Shape& shape);

// Nothing if the axis that has scales would be split or joined.
std::optional<Tensor> Reshaped(const Tensor& constant, const Shape& shape);

// Between a constant's data, and a whole byte or more for each element.
Buffer Unpacked(const Tensor& constant);
Buffer Packed(const Buffer& elements, ElementType type);

}  // namespace qcast

#endif  // QCAST_IR_REARRANGE_H_
