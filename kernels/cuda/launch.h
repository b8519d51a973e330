#ifndef QCAST_KERNELS_CUDA_LAUNCH_H_
#define QCAST_KERNELS_CUDA_LAUNCH_H_

#include <cuda_runtime_api.h>

#include "kernels/gpu/backend.h"

namespace qcast::cuda {

// Fails if the module has no code for the current device.
cudaError_t FindCode();

cudaError_t Launch(const gpu::OwnTask& task, cudaStream_t stream);

}  // namespace qcast::cuda

#endif  // QCAST_KERNELS_CUDA_LAUNCH_H_
