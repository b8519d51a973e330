// Chooses layers' codes and biases for the least error at their outputs.

#ifndef QCAST_IMPROVE_GPTQ_GPTQ_H_
#define QCAST_IMPROVE_GPTQ_GPTQ_H_

#include <span>
#include <vector>

#include "improve/gptq/moments.h"
#include "improve/planned_weights.h"

namespace qcast {

struct GptqOptions {
  bool operator==(const GptqOptions&) const = default;

  bool feeds_errors_back = true;  // Else each weight goes to its nearest code.
  bool corrects_bias = true;
  // Tries larger scales for channels with few weights, and smaller ones for a
  // whole tensor.
  bool searches_scales = true;
};

// The layers that read one tensor. They may differ from that of the moments in
// their number of outputs.
struct GptqTask {
  const LayerMoments& moments;
  // The tensor has been multiplied by these since the moments were measured.
  std::span<const float> factors;
  std::vector<PlannedWeights> layers;
  Tensor bias;  // Of a lone layer, if it is to be corrected.
  // If it has any: how much each column counts, for choosing the scales anew.
  std::vector<float> importance;
};

// Leaves the result in `candidate.rounded`, for each reader of the weights.
absl::Status RunGptq(const std::vector<GptqTask>& tasks,
                     const GptqOptions& options, Candidate& candidate);

}  // namespace qcast

#endif  // QCAST_IMPROVE_GPTQ_GPTQ_H_
