#include "rewrite/activations.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/dispatch.h"

namespace qcast {
namespace {

using enum OpCode;

struct Known {
  Operator op;
  Tensor results;
};

Known Probe(Operator op) {
  op.inputs = {0};
  op.outputs = {1};
  return {op,
          Evaluate({.tensors = {ActivationProbes(), Tensor()}}, op)->front()};
}

float Distance(std::span<const float> results, const Known& known,
               float enough) {
  // The epsilon of a norm is far below any tolerance, and must stay.
  if (results[1] != known.results.values<float>()[1]) return Range::kInfinity;
  float worst = 0;
  for (size_t i = 0; i < results.size() && worst <= enough; ++i) {
    const float wanted = known.results.values<float>()[i];
    const float error =
        std::abs(results[i] - wanted) / std::max(std::abs(wanted), 1.0F);
    worst = std::isnan(error) ? Range::kInfinity : std::max(worst, error);
  }
  return worst;
}

}  // namespace

const Tensor& ActivationProbes() {
  static const auto* const probes = [] {
    std::vector<float> values = {
        -1, 0};  // Distance and MatchActivation look at these.
    for (int i = -64; i <= 64; ++i) values.push_back(static_cast<float>(i) / 8);
    // Their cubes are still floats.
    for (int power = -12; power <= 40; power += 2) {
      values.insert(values.end(),
                    {std::ldexp(1.3F, power), std::ldexp(-1.3F, power)});
    }
    return new Tensor(MakeConstant("", ElementType::FLOAT32,
                                   {static_cast<int>(values.size())}, values));
  }();
  return *probes;
}

std::optional<Operator> MatchActivation(std::span<const float> results,
                                        float tolerance) {
  static const auto* const all =
      new std::vector<Known>{Probe({RELU}),
                             Probe({RELU6}),
                             Probe({RELU_N1_TO_1}),
                             Probe({LOGISTIC}),
                             Probe({TANH}),
                             Probe({HARD_SWISH}),
                             Probe({ELU}),
                             Probe({GELU}),
                             Probe({GELU, {}, {}, {.approximate = true}})};
  std::optional<Operator> best;
  const auto consider = [&](const Known& known) {
    const float distance = Distance(results, known, tolerance);
    if (distance >= tolerance) return;
    tolerance = distance;
    best = known.op;
  };
  std::ranges::for_each(*all, consider);
  if (const float slope = -results[0];
      !best && slope > 0 && slope < 1 - tolerance) {
    consider(Probe({LEAKY_RELU, {}, {}, {.alpha = slope}}));
  }
  return best;
}

}  // namespace qcast
