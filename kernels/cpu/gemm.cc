#include "kernels/cpu/gemm.h"

#include <oneapi/dnnl/dnnl.h>

#include <new>

#include "base/vectorized.h"
#include "kernels/cpu/kernels.h"

namespace qcast::cpu {

void AddProduct(const MatrixView& left, const MatrixView& right,
                const ProductSize& size, float* sums, int64_t stride) {
  if (size.rows == 0 || size.depth == 0 || size.columns == 0) return;
  const ScopedKernelThread scope;
  const dnnl_status_t status = dnnl_sgemm(
      left.is_transposed ? 'T' : 'N', right.is_transposed ? 'T' : 'N',
      size.rows, size.columns, size.depth, 1, left.data, left.stride,
      right.data, right.stride, 1, sums, stride > 0 ? stride : size.columns);
  // With valid sizes it fails only for want of memory.
  if (status != dnnl_success) throw std::bad_alloc();
}

QCAST_VECTORIZED void AddScaled(const float* values, float factor,
                                int64_t count, float* sums) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) sums[i] += factor * values[i];
}

}  // namespace qcast::cpu
