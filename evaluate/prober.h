// The experiments behind blame: on one sample, a layer runs on exact inputs, or
// stays float.

#ifndef QCAST_EVALUATE_PROBER_H_
#define QCAST_EVALUATE_PROBER_H_

#include <set>
#include <vector>

#include "evaluate/error_sums.h"
#include "evaluate/pairing.h"
#include "evaluate/simulation.h"

namespace qcast::probing {

// The operators of one graph that make a twin, and the twins that they read.
struct Segment {
  std::set<int> operators;
  std::set<int> sources;
};

// The two models, cut into layers. Threads share it.
struct Layers {
  struct Span {
    Segment reference;
    Segment quantized;
    // Whether it can run apart from the rest of either model.
    bool is_separable = false;
  };

  Layers(const Program& reference_program, const Program& quantized_program,
         const Pairing& pairing);

  void Add(const Twin& twin, const Uses& reference_uses);

  Simulation reference;
  Simulation quantized;
  const Pairing& pairing;
  Uses uses;  // Of the quantized model, as is `last_reader`.
  bool has_variables;
  std::vector<int> last_reader;
  std::vector<Span> list;  // By twin.
};

using Errors = std::vector<ErrorSums>;
using Twins = std::vector<int>;

// What sparing some layers does to one output, as energies.
struct Effect {
  void Merge(const Effect& other) {
    error.Merge(other.error);
    shift += other.shift;
    overlap += other.overlap;
    overlap_squares += other.overlap_squares;
  }

  // By chance, the layers' error also adds to or cancels some of the others'.
  // That counts only as far as the samples agree on it.
  double fall() const {
    const double doubt = 2 * overlap_squares;
    return overlap * overlap > doubt ? shift + overlap - doubt / overlap
                                     : shift;
  }

  ErrorSums error;             // Of the quantized model.
  double shift = 0;            // How far the output moves.
  double overlap = 0;          // How much more than that its error falls.
  double overlap_squares = 0;  // Sample by sample.
};

// Runs both models on one thread.
class Prober {
 public:
  explicit Prober(const Layers& layers)
      : layers_(layers),
        twins_(layers.pairing.twins),
        reference_(layers.reference),
        quantized_(layers.quantized) {}

  // By twin.
  absl::StatusOr<Errors> OwnErrors(const Sample& sample);

  // For each trial, in which those twins' layers stay float, and each output.
  absl::StatusOr<std::vector<Effect>> Effects(const Sample& sample,
                                              const std::vector<Twins>& trials);

 private:
  absl::Status Load(const Sample& sample);
  Array Exact(size_t twin) const;
  // What the float model's layer makes of the quantized model's values.
  absl::StatusOr<Array> RunInFloat(int twin, const Values& values);
  // Runs again only what the spared layers change.
  absl::StatusOr<Values> RunSparing(const Twins& spared);

  const Layers& layers_;
  const std::vector<Twin>& twins_;
  Simulator reference_;
  Simulator quantized_;
  Values exact_;
  Values actual_;
};

}  // namespace qcast::probing

#endif  // QCAST_EVALUATE_PROBER_H_
