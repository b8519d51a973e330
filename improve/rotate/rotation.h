// An orthogonal matrix R that spreads each channel evenly over a block of its
// neighbours, so that no outlier decides a scale. Each block of it is a
// Hadamard matrix (Ashkboos et al., 2024).

#ifndef QCAST_IMPROVE_ROTATE_ROTATION_H_
#define QCAST_IMPROVE_ROTATE_ROTATION_H_

#include <span>
#include <vector>

#include "improve/candidate.h"

namespace qcast {

class Rotation {
 public:
  // Its blocks are the largest power of two, up to `limit`, that divides
  // `width`.
  Rotation(int width, int limit);

  int block() const { return static_cast<int>(signs_.size()); }

  // Multiplies each row of the values by R.
  void Apply(std::span<float> rows) const;

  // For a layer that reads x R in place of x times the gains, which may be
  // empty.
  Tensor ForInput(const Tensor& matrix, std::span<const float> gains,
                  int threads) const;
  // For one that is to write y R.
  Tensor ForOutput(const Tensor& matrix) const;

  // Operators that compute `to` from `from` times R, or times its inverse. They
  // get the precision that keeps them exact.
  std::vector<Operator> Operators(int subgraph, TensorId from, TensorId to,
                                  bool inverts, Candidate& candidate) const;

 private:
  std::vector<float> signs_;  // Over the root of their number.
};

// Whether a RESHAPE can give a tensor its shape back.
bool CanRotate(const Tensor& tensor);

}  // namespace qcast

#endif  // QCAST_IMPROVE_ROTATE_ROTATION_H_
