// The installed cuDNN judges our descriptors, for which it needs no GPU.

#include "kernels/cuda/convolution.h"

#include <gtest/gtest.h>

#include <array>

#include "kernels/gpu/descriptors.h"

namespace qcast::cuda {
namespace {

using Sizes = std::array<int, 4>;

TEST(CudnnDescriptors, GiveTheOutputsShape) {
  for (int i = 0; i < 2 * 3 * 3 * 5 * 4 * 2; ++i) {
    SCOPED_TRACE(i);
    const Attributes attributes = {.padding = static_cast<Padding>(i % 2),
                                   .stride_h = 1 + i / 2 % 3,
                                   .stride_w = 2,
                                   .dilation_h_factor = 1 + i / 6 % 3};
    const Shape filter = {4, 1 + i / 18 % 5, 3, i < 360 ? 6 : 3};
    const Shape images = {2, 13 + i / 90 % 4, 20, 6};
    const Window window = *MakeWindow(attributes, images, filter[1], filter[2]);
    const auto sizes = gpu::DescribeConvolution(images, filter, window);
    Convolution ready;
    ASSERT_EQ(ready.Describe(sizes), CUDNN_STATUS_SUCCESS);
    Sizes y = {};
    ASSERT_EQ(cudnnGetConvolution2dForwardOutputDim(ready.how, ready.x, ready.w,
                                                    &y[0], &y[1], &y[2], &y[3]),
              CUDNN_STATUS_SUCCESS);
    ASSERT_EQ(y, (Sizes{2, 4, window.rows.output, window.columns.output}));
    ASSERT_EQ(y, sizes.y);
  }
}

TEST(CudnnDescriptors, PutChannelsLastAndKeepToFloat32) {
  const Shape images = {2, 5, 7, 3};
  const Attributes attributes = {.stride_h = 1, .stride_w = 1};
  Convolution ready;
  ASSERT_EQ(ready.Describe(gpu::DescribeConvolution(
                images, {4, 3, 3, 3}, *MakeWindow(attributes, images, 3, 3))),
            CUDNN_STATUS_SUCCESS);

  cudnnDataType_t type = CUDNN_DATA_HALF;
  int rank = 0;
  Sizes sizes = {};
  Sizes strides = {};
  cudnnGetTensorNdDescriptor(ready.x, 4, &type, &rank, sizes.data(),
                             strides.data());
  EXPECT_EQ(type, CUDNN_DATA_FLOAT);
  EXPECT_EQ(strides, (Sizes{5 * 7 * 3, 1, 7 * 3, 3}));

  cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW;
  cudnnGetFilterNdDescriptor(ready.w, 4, &type, &format, &rank, sizes.data());
  EXPECT_EQ(format, CUDNN_TENSOR_NHWC);

  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
  cudnnGetConvolutionMathType(ready.how, &math);
  EXPECT_EQ(math, CUDNN_FMA_MATH);
}

}  // namespace
}  // namespace qcast::cuda
