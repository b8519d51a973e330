// The KL divergence of a language model's next tokens.

#ifndef QCAST_EVALUATE_METRICS_TOKENS_H_
#define QCAST_EVALUATE_METRICS_TOKENS_H_

#include <cstdint>
#include <span>

namespace qcast {

// Summed over rows of `width` logits.
double TotalDivergence(std::span<const float> expected,
                       std::span<const float> actual, int64_t width);

}  // namespace qcast

#endif  // QCAST_EVALUATE_METRICS_TOKENS_H_
