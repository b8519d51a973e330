#ifndef QCAST_DATA_RUN_OPTIONS_H_
#define QCAST_DATA_RUN_OPTIONS_H_

#include <memory>

#include "data/data_options.h"
#include "data/samples.h"
#include "kernels/kernel.h"

namespace qcast {

namespace gpu {
class Session;
}  // namespace gpu

// The samples, and how to run them.
struct RunOptions {
  DataOptions data;
  Device device = Device::kCpu;
  ParallelOptions parallel;
  // Whose arithmetic to follow. Where options have a target, that decides.
  Runtime runtime = Runtime::kLiteRt;
  // If set, calibration, the Hessians and RunModel are offered to it first.
  std::shared_ptr<gpu::Session> gpu;
  // Otherwise RunModel and CompareModels take Device::kReference for Micro.
  bool keeps_device = false;
};

}  // namespace qcast

#endif  // QCAST_DATA_RUN_OPTIONS_H_
