#ifndef QCAST_IR_FAKE_QUANT_H_
#define QCAST_IR_FAKE_QUANT_H_

#include "ir/graph.h"
#include "quant/types.h"

namespace qcast {

// The signed type on whose grid a FAKE_QUANT operator puts its input.
absl::StatusOr<UniformType> FakeQuantType(const Operator& op);

}  // namespace qcast

#endif  // QCAST_IR_FAKE_QUANT_H_
