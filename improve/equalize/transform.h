// The techniques that change the float graph, and so need it observed again.

#ifndef QCAST_IMPROVE_EQUALIZE_TRANSFORM_H_
#define QCAST_IMPROVE_EQUALIZE_TRANSFORM_H_

#include <set>
#include <vector>

#include "improve/candidate.h"
#include "improve/equalize/equalize.h"
#include "improve/equalize/noise_model.h"

namespace qcast {

struct TransformOptions {
  bool operator==(const TransformOptions&) const = default;

  Overrides wide;  // Operators that get more than 8 bits.
  NoiseOptions noise = {.equalizes = false};
  bool adds_scalers = false;
  std::set<TensorId> gates;  // Those to split, by their results.
};

struct Transformed {
  // The tensors in `changed` are yet to be observed, and its ranges are stale.
  Candidate candidate;
  int subgraph = 0;
  ChannelFactors factors;
  std::set<TensorId> changed;
  std::vector<double> noise;  // By tensor, as predicted.
};

// Of one subgraph of a candidate, with what has been measured of it.
struct TransformContext {
  const Candidate& candidate;
  int subgraph;
  const SubgraphPlan& plan;
  const ChannelSizes& sizes;
  const Sensitivities& sensitivities;
  std::vector<TensorId> probes;
};

Transformed Transform(const TransformContext& context,
                      const TransformOptions& options);

// Adds what the changed tensors hold on these samples to the calibration, and
// chooses the ranges anew.
absl::Status ObserveChanges(Transformed& transformed,
                            std::vector<Sample> samples, int threads);

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_TRANSFORM_H_
