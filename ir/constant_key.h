// Tells constants apart by shape and content. That is how weights are known
// across the operators and signatures that share them.

#ifndef QCAST_IR_CONSTANT_KEY_H_
#define QCAST_IR_CONSTANT_KEY_H_

#include "base/os/large.h"
#include "ir/tensor.h"

namespace qcast {

struct ConstantKey {
  explicit ConstantKey(const Tensor& constant)
      : shape(constant.shape), data(constant.data) {}

  bool operator<(const ConstantKey& other) const {
    return shape != other.shape ? shape < other.shape
                                : ByContent()(data.view(), other.data.view());
  }

  bool operator==(const ConstantKey& other) const {
    return !(*this < other) && !(other < *this);
  }

  Shape shape;
  Buffer data;
};

}  // namespace qcast

#endif  // QCAST_IR_CONSTANT_KEY_H_
