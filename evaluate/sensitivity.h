// How much an error in each tensor shows at the outputs, from gradients.

#ifndef QCAST_EVALUATE_SENSITIVITY_H_
#define QCAST_EVALUATE_SENSITIVITY_H_

#include <array>
#include <functional>
#include <random>
#include <vector>

#include "absl/status/statusor.h"
#include "calibrate/statistics.h"
#include "data/samples.h"
#include "kernels/array.h"
#include "kernels/backward/backward.h"
#include "kernels/program.h"

namespace qcast {

// The gradient of one output of a sample, as random signs. Their size makes the
// energy of a tensor's gradient the noise over signal that an error adds, for
// each unit of its own energy. `signal` is the output's on an average sample.
Array OutputGradient(const Array& output, double signal, std::mt19937& random);

struct ChannelSensitivity {
  // The outputs' noise over signal if each of its values that is not zero has
  // an independent error of variance one.
  float gain = 0;
  float variance = 0;  // Of its values.
  // On each side of zero: the noise from clipping it at its threshold, and the
  // square of how far its peak passes that.
  std::array<float, 2> clipping = {};
  std::array<float, 2> excess = {};
};

// By tensor, then by index along the last axis. Empty for a tensor of other
// types or of changing width.
using Sensitivities = std::vector<std::vector<ChannelSensitivity>>;

// By tensor. May be empty.
using Thresholds = std::vector<ChannelExtremes>;

// `seed` makes an output's gradient. Each sample takes one backward pass.
using GradientSeed =
    std::function<Array(size_t output, const Array& values, std::mt19937&)>;
absl::StatusOr<Sensitivities> MeasureSensitivities(
    const Program& program, const std::vector<Sample>& samples,
    const GradientSeed& seed, const Thresholds& thresholds, int threads);

// Runs from the outputs to the inputs. `visit` sees each computed tensor's
// gradient once it is whole, and the tensor's values then go.
absl::Status RunBackward(
    const Subgraph& graph, Backward& backward, const GradientSeed& seed,
    int64_t sample, Values& values,
    const std::function<absl::Status(TensorId, const Array& gradient)>& visit);

}  // namespace qcast

#endif  // QCAST_EVALUATE_SENSITIVITY_H_
