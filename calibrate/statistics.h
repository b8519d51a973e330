// What calibration learns. Every part merges exactly and in any order, so
// threads and shards give what one pass over the data would.

#ifndef QCAST_CALIBRATE_STATISTICS_H_
#define QCAST_CALIBRATE_STATISTICS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "calibrate/histogram.h"
#include "data/dataset.h"
#include "data/samples.h"
#include "quant/dense.h"
#include "quant/range.h"

namespace qcast {

// The few samples that reached the largest values, so that a range can later do
// without those that were wild.
class Peaks {
 public:
  static constexpr size_t kCapacity = 12;

  struct Peak {
    float value;
    int64_t sample;

    bool operator==(const Peak&) const = default;
  };

  void Add(Peak peak);
  void Merge(const Peaks& other);

  // One for each sample, the largest first.
  const std::vector<Peak>& peaks() const { return peaks_; }

  // The largest value of any other sample; nothing if none is known.
  std::optional<float> Without(const std::set<int64_t>& samples) const;

  bool operator==(const Peaks&) const = default;

 private:
  std::vector<Peak> peaks_;
};

// The extremes at each index of a tensor's last axis, widened to hold zero.
struct ChannelExtremes {
  // Returns the extremes of all these values.
  Extremes Add(std::span<const float> values, size_t channels);
  void Merge(const ChannelExtremes& other);

  size_t size() const { return lows.size(); }
  Range operator[](size_t channel) const {
    return {lows[channel], highs[channel]};
  }

  bool operator==(const ChannelExtremes&) const = default;

  std::vector<float> lows;
  std::vector<float> highs;
};

// Those of one sample, by tensor. Empty for a tensor that has no channels.
using SamplePeaks = std::vector<ChannelExtremes>;

// What is known of a tensor's values before they are read.
struct ValueFacts {
  // The number of channels, if their extremes are wanted.
  size_t width = 0;
  // They hold all values, so a search for the extremes can end at them.
  Range limits = Range::All();
  // If not empty, a few rows that have the same extremes in each channel.
  std::span<const float> extremes;
};

struct TensorStatistics {
  // Returns false if it comes across a NaN.
  bool Observe(std::span<const float> values, int64_t sample,
               bool with_histogram, const ValueFacts& facts = {});
  void Merge(const TensorStatistics& other);

  // The extremes of all samples but these. Empty if nothing was seen.
  Range range(const std::set<int64_t>& without = {}) const;

  bool operator==(const TensorStatistics&) const = default;

  Peaks highest;
  Peaks lowest;  // Negated.
  Histogram histogram;
  ChannelExtremes channels;  // May be empty.
  bool has_sentinel = false;
  // A range that the user wrote. It is used as it is.
  std::optional<Range> pinned;
};

// A bounded choice of samples, for the steps that need real inputs. It keeps
// those whose indices have the least hashes.
class Reservoir {
 public:
  Reservoir() = default;
  explicit Reservoir(size_t capacity) : capacity_(capacity) {}

  void Add(Sample sample);
  void Merge(const Reservoir& other);
  void Remove(const std::set<int64_t>& indices);

  size_t capacity() const { return capacity_; }

  // In the order of the hashes, so that the first few are a fair choice too.
  std::vector<Sample> samples(size_t limit = SIZE_MAX) const;

 private:
  size_t capacity_ = 0;
  std::map<uint64_t, Sample> samples_;
};

// Names a tensor in a way that does not change from release to release.
struct TensorKey {
  int subgraph = 0;
  std::string name;

  auto operator<=>(const TensorKey&) const = default;
};

// By tensor: its name in printable ASCII, with "#id" added to an empty or
// repeated one.
std::vector<TensorKey> TensorKeys(const Model& model, int subgraph);

struct Calibration {
  // Fails if the two are scaled differently, or their shards overlap.
  absl::Status Merge(const Calibration& other);
  // Adds to the index of each sample, so that it is unlike those of another
  // data set.
  void Renumber(int64_t offset);
  // Fails if a data set lacks some of its shards.
  absl::Status CheckWhole() const;
  bool is_whole_run() const {
    return shards.size() == 1 && shards.begin()->second == std::set{Shard()};
  }

  std::string model_hash;
  int64_t samples = 0;
  // By the number of samples that they share out, which tells data sets apart.
  // That is zero where a file does not say.
  std::map<int64_t, std::set<Shard>> shards;
  std::map<std::string, Scaling> scalings;  // By input.
  std::set<Feedback> feedback;
  std::map<TensorKey, TensorStatistics> tensors;
  Reservoir reservoir;
};

}  // namespace qcast

#endif  // QCAST_CALIBRATE_STATISTICS_H_
