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
  // Over all the calibration data, if that is known.
  Range extremes = {0, 0};
  // Its largest peak, if the other samples gave no warning of that. Else zero.
  float jump = 0;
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

// Raises the bounds to hold what the rest of the data reached.
void CoverCalibration(const Model& model, int subgraph,
                      const Calibration& calibration, ChannelSizes& sizes);

// In a transformer, many inputs of a FULLY_CONNECTED are quiet until a sample
// brings what they stand for. Where several have jumped, this raises the bounds
// of the rest to match. It suits only channels that norms keep in one unit.
void AllowForJumps(const Subgraph& graph, ChannelSizes& sizes);

// How many times the largest channel holds a usual one that is in use.
float Unevenness(const std::vector<ChannelSize>& channels);

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_CHANNEL_SIZES_H_
