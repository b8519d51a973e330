#ifndef QCAST_CALIBRATE_HISTOGRAM_H_
#define QCAST_CALIBRATE_HISTOGRAM_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "quant/range.h"

namespace qcast {

// Counts values in bins that do not depend on the data, so that histograms
// merge exactly and in any order. A bin is a float's sign, exponent and first
// five mantissa bits: at most 3% wide, from 2^-32 to 2^32. One huge value
// therefore costs the others no resolution.
class Histogram {
 public:
  static constexpr int kMantissaBits = 5;
  static constexpr int kDroppedBits = 23 - kMantissaBits;
  static constexpr int kFirstPattern = (127 - 32) << kMantissaBits;
  // Bin 0 takes all that is smaller. The last takes all that is larger, and
  // NaN. Negative values have the negative bins.
  static constexpr int kLastBin = (64 << kMantissaBits) - 1;

  // Working space for Add, beyond the last bin.
  static constexpr int kSpareBins = 16;

  struct Bin {
    double low;
    double high;
    double count;
  };

  // It stands for those of the first `covered` values that are within `range`.
  struct Share {
    Range range;
    size_t covered = 0;
  };

  void Add(std::span<const float> values);
  // The same, but of many values it counts a share that the sample's index
  // picks, each for several. The covered ones beyond it are left to AddOutside,
  // which counts each once.
  Share AddShare(std::span<const float> values, int64_t sample);
  void AddOutside(std::span<const float> values, const Range& range);
  void Merge(const Histogram& other);

  bool empty() const { return counts_ == nullptr; }
  uint64_t count(int bin) const {
    return empty() ? 0 : (*counts_)[bin + kLastBin];
  }
  void AddCount(int bin, uint64_t count);

  // The bins that have values within `range`, cut to it, in rising order.
  std::vector<Bin> Within(const Range& range) const;

  bool operator==(const Histogram& other) const {
    return empty() || other.empty() ? empty() == other.empty()
                                    : *counts_ == *other.counts_;
  }

 private:
  // The count of bin zero, among counts that no copy shares.
  uint64_t* OwnCounts();

  // Candidates are copied often, and their histograms seldom change.
  std::shared_ptr<std::vector<uint64_t>> counts_;
};

}  // namespace qcast

#endif  // QCAST_CALIBRATE_HISTOGRAM_H_
