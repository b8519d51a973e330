// From qcast's terms to those of cuBLAS and cuDNN.

#ifndef QCAST_KERNELS_GPU_DESCRIPTORS_H_
#define QCAST_KERNELS_GPU_DESCRIPTORS_H_

#include <cstdint>

#include "ir/geometry.h"
#include "kernels/gpu/library_calls.h"
#include "kernels/gpu/walk.h"

namespace qcast::gpu {

// Row-major matrices.
struct Matrices {
  const float* data;
  int64_t row_step;    // As they are stored.
  int64_t batch_step;  // Zero if one serves the whole batch.
  bool is_transposed = false;
};

// `batch` products of [rows, depth] and [depth, columns], into dense results.
struct Products {
  Matrices left;
  Matrices right;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t batch = 1;
  float* results;
  bool adds = false;  // To what the results hold.
};

GemmCall DescribeProducts(Products products);

// cuDNN pads both sides alike, and SAME may pad one more at the end. So the
// descriptor's image can be larger than `images`: fill the rest with zeros.
ConvolutionCall::Descriptors DescribeConvolution(const Shape& images,
                                                 const Shape& filter,
                                                 const Window& window);

inline Slide SlideOf(const WindowAxis& axis) {
  return {axis.input,  axis.output,   axis.filter,
          axis.stride, axis.dilation, axis.pad_before};
}

}  // namespace qcast::gpu

#endif  // QCAST_KERNELS_GPU_DESCRIPTORS_H_
