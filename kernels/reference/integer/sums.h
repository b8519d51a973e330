// The sums of products at the heart of integer and hybrid layers.

#ifndef QCAST_KERNELS_REFERENCE_INTEGER_SUMS_H_
#define QCAST_KERNELS_REFERENCE_INTEGER_SUMS_H_

#include <cstdint>
#include <vector>

#include "ir/node.h"

namespace qcast::integer {

// Wraps at 32 bits.
int32_t Dot(const int16_t* a, const int16_t* b, int64_t count);

// A convolution or a matrix product, with its operands by role.
struct IntegerLayer {
  explicit IntegerLayer(const Node& node);

  // Whether the weights are integers of up to 16 bits, with one scale or one
  // for each of the output's channels.
  bool HasIntegerWeights() const;

  // LiteRT subtracts the weights' zero point only in uint8, and in matrices
  // that have one scale.
  bool HonoursZeroPoint() const;
  std::vector<int16_t> WeightSteps() const;

  // Lays out the data's values as Sums reads them. That changes only those of
  // BATCH_MATMUL, which get one row for each row of the output.
  template <typename T>
  std::vector<T> InRows(std::vector<T> values) const;

  // For each element of the output, the sum of its steps times their weights.
  // Unless `is_wide`, only the lower 32 bits count.
  std::vector<int64_t> Sums(const std::vector<int16_t>& steps,
                            bool is_wide) const;

  const Node& node;
  const Operand& data;
  const Operand& weights;
  const Operand* bias;  // Null if there is none.
  int64_t channels;
  bool is_matrix_product;
};

}  // namespace qcast::integer

#endif  // QCAST_KERNELS_REFERENCE_INTEGER_SUMS_H_
