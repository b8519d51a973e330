// How large each channel of each tensor gets. A channel is an index along the
// last axis.

#ifndef QCAST_IMPROVE_EQUALIZE_CHANNEL_SIZES_H_
#define QCAST_IMPROVE_EQUALIZE_CHANNEL_SIZES_H_

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "calibrate/statistics.h"
#include "evaluate/sensitivity.h"

namespace qcast {

// A step is the range over 255, and its error's variance the square over 12.
inline constexpr double kStepsSquared = 12 * 255 * 255;

struct ChannelSize {
  // How far values reach on one side of zero. Clipping at `bound` balances the
  // error of clipping against that of 8-bit rounding. The former falls by a
  // factor of e with each `decay`.
  struct Tail {
    float bound = 0;
    float decay = 0;
    // Clipping hits neighbours together, so its errors add up where those of
    // rounding average out. This is the share of a sample's values that act as
    // one.
    float coherence = 1;
  };

  float bound() const { return std::max(tails[0].bound, tails[1].bound); }

  std::array<Tail, 2> tails;  // Below zero, and above.
  // The share of the samples on which the channel is not all zero.
  float activity = 0;
  Range extremes = {0, 0};
  // Beyond this, nothing tells values apart, or there are none.
  Range limits = Range::All();
  bool is_piled_up = false;  // Only the samples have shown a limit.
  // Its largest peak, if the other samples gave no warning of that. Else zero.
  float surprise = 0;
};

// By tensor, then by channel. Empty for a tensor that has no usable sizes.
using ChannelSizes = std::vector<std::vector<ChannelSize>>;

// Finds the sizes from the samples whose peaks it is given.
class ChannelMeter {
 public:
  ChannelMeter(const Model& model, int subgraph);
  ChannelMeter(const ChannelMeter&) = delete;
  ChannelMeter& operator=(const ChannelMeter&) = delete;
  ~ChannelMeter();

  void Add(const SamplePeaks& peaks);
  Thresholds MeanPeaks() const;

  // The sensitivities are for those thresholds.
  ChannelSizes sizes(const Sensitivities& sensitivities) const;

 private:
  struct Moments;

  void FitTails(TensorId id, int side, const std::vector<float>& coherences,
                std::vector<ChannelSize>& sizes) const;

  const Subgraph& graph_;
  int64_t samples_ = 0;
  std::vector<std::vector<Moments>> moments_;  // By tensor, then by channel.
};

// Widens the extremes, and perhaps the bounds, for what the rest of the data
// reached.
void CoverCalibration(const Model& model, int subgraph,
                      const Calibration& calibration,
                      const std::set<int64_t>& wild, bool with_bounds,
                      ChannelSizes& sizes);

// In a transformer, many inputs of a FULLY_CONNECTED, and its results before
// GELU or the like, are quiet until a sample brings what they stand for. Where
// several have been a surprise, this raises the bounds of the rest to match.
// That suits only channels that norms keep in one unit.
void PoolBounds(const Subgraph& graph, ChannelSizes& sizes);

// How many times the largest channel holds a usual one that is in use.
float Unevenness(const std::vector<ChannelSize>& channels);

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_CHANNEL_SIZES_H_
