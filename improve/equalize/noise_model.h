// Chooses the channels' factors and the tensors' ranges together, for the least
// noise at the outputs that the gradients predict.

#ifndef QCAST_IMPROVE_EQUALIZE_NOISE_MODEL_H_
#define QCAST_IMPROVE_EQUALIZE_NOISE_MODEL_H_

#include <set>
#include <vector>

#include "evaluate/sensitivity.h"
#include "improve/equalize/channel_classes.h"
#include "improve/equalize/channel_sizes.h"
#include "improve/equalize/equalize.h"
#include "ir/graph.h"

namespace qcast {

struct NoiseOptions {
  bool operator==(const NoiseOptions&) const = default;

  bool equalizes = true;  // Else only the ranges are chosen.
  // How many times the errors of weights count. They add up over a layer's
  // positions, and GPTQ takes part of them away.
  float weight_emphasis = 1;
  // The same for what RELU6 clips of enlarged channels, which cannot be undone.
  float cap_emphasis = 10;
  int weight_bits = 8;
  bool per_tensor = false;  // The layers' weights have one scale.
};

struct NoiseProblem {
  const Subgraph& graph;
  const ChannelClasses& classes;
  const ChannelSizes& sizes;
  const Sensitivities& sensitivities;
  std::set<TensorId> narrow;  // The tensors that are rounded to 8 bits.
};

// Each is by tensor.
struct LeastNoise {
  ChannelFactors factors;
  std::vector<Range> ranges;  // After the factors. Empty where none is known.
  std::vector<double> noise;  // Over signal, from rounding and clipping it.
};

LeastNoise MinimizeNoise(const NoiseProblem& problem,
                         const NoiseOptions& options);

}  // namespace qcast

#endif  // QCAST_IMPROVE_EQUALIZE_NOISE_MODEL_H_
