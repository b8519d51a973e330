#include "calibrate/observe_samples.h"

#include <list>

#include "data/sample_runner.h"

namespace qcast {

absl::Status ObserveSamples(const Program& program,
                            const std::vector<Sample>& samples, int threads,
                            const ObserverFactory& make_observer) {
  SampleList list(samples);
  std::list<SampleRunner> runners;
  return ForEachSample(list, {.threads = threads}, [&]() -> Worker {
    return [&, &runner = runners.emplace_back(program, StateOptions())](
               Sample sample) -> absl::StatusOr<Commit> {
      const SampleObserver observing = make_observer();
      QCAST_RETURN_IF_ERROR(runner.Run(sample, observing.observer).status());
      return observing.commit;
    };
  });
}

}  // namespace qcast
