// The min and max that some converters store on float tensors.

#ifndef QCAST_MODEL_STORED_RANGE_H_
#define QCAST_MODEL_STORED_RANGE_H_

#include "model/tensor.h"
#include "quant/range.h"

namespace qcast {

// Empty if the tensor has none, or they are not finite.
Range StoredRange(const Tensor& tensor);

// An empty range removes it.
void SetStoredRange(Tensor& tensor, const Range& range);

}  // namespace qcast

#endif  // QCAST_MODEL_STORED_RANGE_H_
