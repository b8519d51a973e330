// Telling an activation by its values. Exporters spell each in many ways.

#ifndef QCAST_REWRITE_ACTIVATIONS_H_
#define QCAST_REWRITE_ACTIVATIONS_H_

#include <optional>
#include <span>

#include "ir/graph.h"

namespace qcast {

// Enough to tell the two forms of GELU apart, which differ by up to 5e-4.
constexpr float kFloat32Tolerance = 1e-5F;

// A list of floats: close together around zero, and of every size beyond.
const Tensor& ActivationProbes();

// The builtin that comes closest to these results for the probes, as yet
// without operands. Nothing unless each is within `tolerance`, of its size or
// of one, and that for zero is exact.
std::optional<Operator> MatchActivation(std::span<const float> results,
                                        float tolerance = kFloat32Tolerance);

}  // namespace qcast

#endif  // QCAST_REWRITE_ACTIVATIONS_H_
