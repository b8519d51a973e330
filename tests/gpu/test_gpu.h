// A stand-in for a GPU, which is as unforgiving as it can be:
// - Its memory starts as NaNs, ends at a guard page, and faults when the host
//   touches it.
// - Work runs only when it is waited for, with its indices in falling order.
// - An upload overtakes all queued work, and its source must not change.
// - cuBLAS and cuDNN are plain loops, written from their documentation, that
//   refuse what those libraries would.

#ifndef QCAST_TESTS_GPU_TEST_GPU_H_
#define QCAST_TESTS_GPU_TEST_GPU_H_

#include <cstdint>
#include <memory>

#include "kernels/gpu/backend.h"

namespace qcast::gpu {

// How the device misbehaves, and what it has done. It outlives the device.
struct TestGpu {
  size_t capacity = SIZE_MAX;
  int64_t launches_until_failure = INT64_MAX;
  // Its convolutions, and the products that add to their results, are off by
  // this factor.
  float convolution_factor = 1;
  float sum_factor = 1;
  int64_t right_convolutions = 0;  // So many are exact before that.

  int64_t launches = 0;
  int64_t convolutions = 0;
  int64_t refused_allocations = 0;
  int64_t overlapping_uploads = 0;  // From pinned memory, past a queued mark.
  size_t pageable_bytes = 0;        // Uploaded, as weights are.
  size_t downloaded_bytes = 0;
  size_t allocated_bytes = 0;
};

// Everything is free there, so that placement gives it all that it can run.
constexpr Speeds kFree = {INFINITY, INFINITY, 0, INFINITY, 0};

std::unique_ptr<Backend> OpenTestGpu(TestGpu& state);

}  // namespace qcast::gpu

#endif  // QCAST_TESTS_GPU_TEST_GPU_H_
