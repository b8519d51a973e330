// Which layers the error comes from. A layer is all that a model computes
// between one twin and those before it.

#ifndef QCAST_EVALUATE_BLAME_H_
#define QCAST_EVALUATE_BLAME_H_

#include <optional>
#include <vector>

#include "data/samples.h"
#include "evaluate/error_sums.h"
#include "evaluate/pairing.h"
#include "kernels/program.h"

namespace qcast {

struct BlameOptions {
  // Blame costs a run of the model's rest for each layer and sample. It takes
  // as many samples as about this many whole runs allow, and at least a few.
  int64_t runs = 0;
  ParallelOptions parallel;
};

struct Blame {
  struct Finding {
    // Of its result when its inputs are exact.
    ErrorSums own_error;
    // The share of the outputs' error that goes if it alone stays float. Of
    // very many layers, only those in the worst stretches are measured.
    std::optional<double> share;
    // How far that moves the outputs, in the same unit. It is the same unless
    // errors add to or cancel each other, and never negative.
    double influence = 0;
  };

  std::vector<Finding> layers;  // By twin.
  int64_t samples = 0;          // On which the shares were measured.
};

// `samples` hold the float model's inputs. Each runs from a fresh state.
absl::StatusOr<Blame> FindBlame(const Program& reference,
                                const Program& quantized,
                                const Pairing& pairing,
                                std::vector<Sample> samples,
                                const BlameOptions& options);

}  // namespace qcast

#endif  // QCAST_EVALUATE_BLAME_H_
