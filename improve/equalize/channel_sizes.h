// How large each channel of each tensor gets. A channel is an index along the
// last axis.

#ifndef QCAST_IMPROVE_EQUALIZE_CHANNEL_SIZES_H_
#define QCAST_IMPROVE_EQUALIZE_CHANNEL_SIZES_H_

#include <vector>

#include "calibrate/observe_samples.h"
#include "calibrate/statistics.h"

namespace qcast {

struct ChannelSize {
  // A magnitude that samples like the measured ones should hardly ever pass.
  float bound = 0;
  // The share of the samples on which the channel is not all zero.
  float activity = 0;
  Range extremes = {0, 0};
  // Its largest peak, if the other samples gave no warning of that. Else zero.
  float surprise = 0;
};

// By tensor, then by channel. Empty for a tensor that has no usable sizes.
using ChannelSizes = std::vector<std::vector<ChannelSize>>;

// Finds the sizes from the samples that it has observed.
class ChannelMeter {
 public:
  ChannelMeter(const Model& model, int subgraph);
  ChannelMeter(const ChannelMeter&) = delete;
  ChannelMeter& operator=(const ChannelMeter&) = delete;
  ~ChannelMeter();

  SampleObserver ObserveSample();
  ChannelSizes sizes() const;

 private:
  struct Moments;

  const Subgraph& graph_;
  int subgraph_;
  int64_t samples_ = 0;
  std::vector<std::vector<Moments>> moments_;  // By tensor, then by channel.
};

// Widens the extremes, and perhaps the bounds, to hold what the rest of the
// data reached.
void CoverCalibration(const Model& model, int subgraph,
                      const Calibration& calibration, bool with_bounds,
                      ChannelSizes& sizes);

// In a transformer, many inputs of a FULLY_CONNECTED are quiet until a sample
// brings what they stand for. Where several have been a surprise, this raises
// the bounds of the rest to match. That suits only channels that norms keep in
// one unit.
void PoolBounds(const Subgraph& graph, ChannelSizes& sizes);

// How many times the largest channel holds a usual one that is in use.
float Unevenness(const std::vector<ChannelSize>& channels);

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_CHANNEL_SIZES_H_
