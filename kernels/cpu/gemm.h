#ifndef QCAST_KERNELS_CPU_GEMM_H_
#define QCAST_KERNELS_CPU_GEMM_H_

#include <cstdint>

namespace qcast::cpu {

// Part of a row-major matrix.
struct MatrixView {
  MatrixView Transposed() const { return {data, stride, !is_transposed}; }

  const float* data;
  int64_t stride;
  bool is_transposed = false;
};

struct ProductSize {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

// sums += left * right, on this thread. `sums` is row-major, and dense unless
// it has a stride.
void AddProduct(const MatrixView& left, const MatrixView& right,
                const ProductSize& size, float* sums, int64_t stride = 0);

// sums += factor * values
void AddScaled(const float* values, float factor, int64_t count, float* sums);

}  // namespace qcast::cpu

#endif  // QCAST_KERNELS_CPU_GEMM_H_
