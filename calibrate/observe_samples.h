// Looking at samples as they run, so that several measures can share one pass.

#ifndef QCAST_CALIBRATE_OBSERVE_SAMPLES_H_
#define QCAST_CALIBRATE_OBSERVE_SAMPLES_H_

#include <functional>
#include <vector>

#include "data/samples.h"
#include "kernels/executor.h"

namespace qcast {

// For one sample.
struct SampleObserver {
  Observer observer;
  Commit commit;
};
// Threads call it side by side.
using ObserverFactory = std::function<SampleObserver()>;

absl::Status ObserveSamples(const Program& program,
                            const std::vector<Sample>& samples, int threads,
                            const ObserverFactory& make_observer);

}  // namespace qcast

#endif  // QCAST_CALIBRATE_OBSERVE_SAMPLES_H_
