// What UNIQUE finds, which both its shape rule and its kernel need.

#ifndef QCAST_IR_DISTINCT_H_
#define QCAST_IR_DISTINCT_H_

#include <cstdint>
#include <vector>

#include "ir/node.h"

namespace qcast {

struct Distinct {
  std::vector<int64_t> firsts;   // Where each value first occurs, in order.
  std::vector<int64_t> numbers;  // For each element, its value's place there.
};

Distinct FindDistinct(const Operand& values);

}  // namespace qcast

#endif  // QCAST_IR_DISTINCT_H_
