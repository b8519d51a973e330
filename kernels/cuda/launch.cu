// Spreads a task's indices over the GPU's threads. The bodies are in
// kernels/gpu/.

#include <algorithm>

#include "kernels/cuda/launch.h"

namespace qcast::cuda {
namespace {

using gpu::HistogramTask;

constexpr uint32_t kThreads = 256;

// __grid_constant__ spares each thread a copy of the task.
template <typename Task>
__global__ void __launch_bounds__(kThreads)
    Run(const __grid_constant__ Task task) {
  for (uint32_t i = blockIdx.x * kThreads + threadIdx.x; i < task.count();
       i += gridDim.x * kThreads) {
    task(i);
  }
}

__global__ void __launch_bounds__(kThreads)
    Count(const __grid_constant__ HistogramTask task) {
  __shared__ uint32_t counts[HistogramTask::kBins];
  for (uint32_t bin = threadIdx.x; bin < HistogramTask::kBins;
       bin += kThreads) {
    counts[bin] = 0;
  }
  __syncthreads();
  for (uint32_t i = blockIdx.x * kThreads + threadIdx.x; i < task.count();
       i += gridDim.x * kThreads) {
    task.Count(i, counts);
  }
  __syncthreads();
  for (uint32_t bin = threadIdx.x; bin < HistogramTask::kBins;
       bin += kThreads) {
    task.Flush(bin, counts);
  }
}

uint32_t Blocks(uint32_t count, uint32_t per_block, uint32_t most) {
  return std::clamp<uint32_t>((count + per_block - 1) / per_block, 1, most);
}

template <typename Task>
void Start(const Task& task, cudaStream_t stream) {
  Run<<<Blocks(task.count(), kThreads, 1 << 14), kThreads, 0, stream>>>(task);
}

// Few blocks, since each clears and flushes all the bins.
void Start(const HistogramTask& task, cudaStream_t stream) {
  Count<<<Blocks(task.count(), 32 * kThreads, 1 << 10), kThreads, 0, stream>>>(
      task);
}

}  // namespace

cudaError_t FindCode() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, Count);
}

cudaError_t Launch(const gpu::OwnTask& task, cudaStream_t stream) {
  std::visit([&](const auto& own) { Start(own, stream); }, task);
  return cudaGetLastError();
}

}  // namespace qcast::cuda
