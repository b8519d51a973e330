#include "data/samples.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <new>
#include <thread>

#include "base/interrupt.h"
#include "base/os/process.h"

namespace qcast {
namespace {

class Dispatcher {
 public:
  Dispatcher(SampleStream& samples, const Progress& progress)
      : samples_(samples), progress_(progress) {}

  void Serve(const Worker& worker) {
    while (true) {
      std::unique_lock reading(reading_);
      if (has_failed_ || next_ == samples_.size()) return;
      const int64_t position = next_++;
      absl::StatusOr<Commit> result = Process(position, worker, reading);
      if (!result.ok()) has_failed_ = true;
      if (reading.owns_lock()) reading.unlock();
      Finish(position, std::move(result));
    }
  }

  const absl::Status& status() const { return status_; }

 private:
  absl::StatusOr<Commit> Process(int64_t position, const Worker& worker,
                                 std::unique_lock<std::mutex>& reading) try {
    QCAST_RETURN_IF_ERROR(CheckInterrupt());
    QCAST_ASSIGN_OR_RETURN(const SampleStream::Finish finish,
                           samples_.Take(position));
    reading.unlock();
    QCAST_ASSIGN_OR_RETURN(Sample sample, finish());
    const std::string name = sample.name;
    absl::StatusOr<Commit> commit = worker(std::move(sample));
    return name.empty() ? commit : At(std::move(commit), name);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory. Use fewer --threads.");
  }

  void Finish(int64_t position, absl::StatusOr<Commit> result) {
    const std::lock_guard lock(committing_);
    waiting_.emplace(position, std::move(result));
    while (status_.ok() && !waiting_.empty() &&
           waiting_.begin()->first == done_) {
      const auto entry = waiting_.extract(waiting_.begin());
      status_ = entry.mapped().status();
      if (!status_.ok()) return;
      if (const Commit& commit = *entry.mapped()) commit();
      ++done_;
      if (progress_) progress_(done_, samples_.size());
    }
  }

  SampleStream& samples_;
  const Progress& progress_;
  std::atomic<bool> has_failed_ = false;

  std::mutex reading_;
  int64_t next_ = 0;

  std::mutex committing_;
  std::map<int64_t, absl::StatusOr<Commit>> waiting_;
  int64_t done_ = 0;
  absl::Status status_;
};

}  // namespace

absl::Status ForEachSample(SampleStream& samples,
                           const ParallelOptions& options,
                           const std::function<Worker()>& make_worker) {
  // Far more threads than cores would only use up memory.
  const int cores = AvailableCores();
  const int64_t count =
      std::min<int64_t>({options.threads > 0 ? options.threads : cores,
                         int64_t{8} * cores, samples.size()});
  Dispatcher dispatcher(samples, options.progress);
  {
    std::vector<std::jthread> threads;
    for (int64_t i = 1; i < count; ++i) {
      threads.emplace_back(
          [&, worker = make_worker(), token = InterruptToken()] {
            const InterruptScope scope(token);
            dispatcher.Serve(worker);
          });
    }
    dispatcher.Serve(make_worker());
  }
  return dispatcher.status();
}

absl::Status ForEachIndex(int64_t count, int threads,
                          const std::function<IndexWorker()>& make_worker) {
  std::vector<Sample> indices(count);
  for (int64_t i = 0; i < count; ++i) indices[i].index = i;
  SampleList list(std::move(indices));
  return ForEachSample(list, {.threads = threads}, [&]() -> Worker {
    return
        [work = make_worker()](const Sample& sample) -> absl::StatusOr<Commit> {
          QCAST_RETURN_IF_ERROR(work(sample.index));
          return Commit();
        };
  });
}

}  // namespace qcast
