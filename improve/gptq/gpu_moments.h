#ifndef QCAST_IMPROVE_GPTQ_GPU_MOMENTS_H_
#define QCAST_IMPROVE_GPTQ_GPU_MOMENTS_H_

#include <vector>

#include "improve/gptq/moments.h"

namespace qcast {

namespace gpu {
class Session;
}  // namespace gpu

// Sums on the GPU, if there is a session and it takes the job.
absl::StatusOr<GraphMoments> MeasureMoments(const Program& program,
                                            const std::vector<Sample>& samples,
                                            int threads, gpu::Session* session,
                                            const MomentOptions& options = {});

}  // namespace qcast

#endif  // QCAST_IMPROVE_GPTQ_GPU_MOMENTS_H_
