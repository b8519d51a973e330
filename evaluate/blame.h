// Which layers the error comes from. A layer is all that a model computes
// between one twin and those before it.

#ifndef QCAST_EVALUATE_BLAME_H_
#define QCAST_EVALUATE_BLAME_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "data/samples.h"
#include "evaluate/error_sums.h"
#include "evaluate/pairing.h"
#include "kernels/program.h"

namespace qcast {

struct Blame {
  // Of the layer's result when its inputs are exact.
  ErrorSums own_error;
  // The outputs' noise over signal that this error causes, to first order: the
  // part that comes from its weights, and that from rounding and clipping.
  double weight_noise = 0;
  double rounding_noise = 0;
};

struct BlameOptions {
  std::vector<double> signals;  // Of the outputs, on an average sample.
  bool is_centred = false;      // Bias correction will take the mean errors.
  ParallelOptions parallel;
};

// By twin. Nothing for a layer that cannot run apart from the others.
// `samples` hold the float model's inputs. Each runs from a fresh state, and
// takes one backward pass.
absl::StatusOr<std::vector<std::optional<Blame>>> FindBlame(
    const Program& reference, const Program& quantized, const Pairing& pairing,
    const std::vector<Sample>& samples, const BlameOptions& options);

}  // namespace qcast

#endif  // QCAST_EVALUATE_BLAME_H_
