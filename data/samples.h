// Samples, and running work on them in parallel.

#ifndef QCAST_DATA_SAMPLES_H_
#define QCAST_DATA_SAMPLES_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/status.h"
#include "ir/tensor.h"

namespace qcast {

struct Sample {
  bool is_text() const { return !tokens.empty(); }

  int64_t index = 0;  // In the whole data set, whatever part of it is read.
  std::string name;   // For messages.
  int subgraph = 0;
  std::vector<Tensor> inputs;
  // The index of the first sample of its recording. State passes within one.
  int64_t stream = 0;
  // A text takes many calls of a Decoder. `subgraph` is the one that decodes,
  // and `inputs` are the encoder's. Only the tokens after the first `prefilled`
  // are decoded, and have logits.
  std::vector<int> tokens;
  int prefilled = 0;
};

// A sequence of samples that can be read once.
class SampleStream {
 public:
  // The part of loading that threads can do side by side.
  using Finish = std::function<absl::StatusOr<Sample>()>;

  virtual ~SampleStream() = default;
  virtual int64_t size() const = 0;

  // Called for each position in order, by one thread at a time.
  virtual absl::StatusOr<Finish> Take(int64_t position) = 0;
};

class SampleList final : public SampleStream {
 public:
  explicit SampleList(std::vector<Sample> samples)
      : samples_(std::move(samples)) {}

  int64_t size() const override { return std::ssize(samples_); }
  absl::StatusOr<Finish> Take(int64_t position) override {
    return [this, position] { return samples_[position]; };
  }

 private:
  std::vector<Sample> samples_;
};

// Called by one thread at a time.
using Progress = std::function<void(int64_t done, int64_t total)>;

struct ParallelOptions {
  int threads = 0;  // Zero for all the cores that the process may use.
  Progress progress;
};

// What is left of a sample's work once the threads have done theirs. Commits
// run one at a time and in the order of the samples, so that sums of floats do
// not depend on the number of threads. May be empty.
using Commit = std::function<void()>;
using Worker = std::function<absl::StatusOr<Commit>(Sample)>;

// Makes a worker for each thread, and gives each sample to one of them. Returns
// the failure of the earliest sample that has one.
absl::Status ForEachSample(SampleStream& samples,
                           const ParallelOptions& options,
                           const std::function<Worker()>& make_worker);

// The same for work that has only an index.
using IndexWorker = std::function<absl::Status(int64_t)>;
absl::Status ForEachIndex(int64_t count, int threads,
                          const std::function<IndexWorker()>& make_worker);

}  // namespace qcast

#endif  // QCAST_DATA_SAMPLES_H_
