// Choosing the range to quantize, given the values that were seen. A narrower
// range has finer steps, and clips more.

#ifndef QCAST_CALIBRATE_ESTIMATORS_H_
#define QCAST_CALIBRATE_ESTIMATORS_H_

#include "calibrate/histogram.h"
#include "quant/range.h"

namespace qcast {

enum class Estimator {
  // Like kMse, but the planner knows the graph: it leaves the logits that
  // decide a class whole, and drops what no consumer can tell apart.
  kAuto,
  kMinMax,
  kMse,         // The least squared error of rounding and clipping together.
  kPercentile,  // Clips 0.001% of the values at each end.
  kEntropy,     // The least Kullback-Leibler divergence.
};

// A part of `extremes`, for a type with that many steps. Values outside
// `extremes` are ignored. Without a histogram it is all of `extremes`.
Range EstimateRange(const Histogram& histogram, const Range& extremes,
                    Estimator estimator, int steps = 255);

}  // namespace qcast

#endif  // QCAST_CALIBRATE_ESTIMATORS_H_
