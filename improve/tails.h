// How far tensors may get on data that calibration did not see. Where a few
// samples stand far above the rest, rarer ones will go further still.

#ifndef QCAST_IMPROVE_TAILS_H_
#define QCAST_IMPROVE_TAILS_H_

#include <optional>
#include <vector>

#include "ir/edit.h"
#include "rewrite/ranges.h"

namespace qcast {

class Tails {
 public:
  // `unscaled` is from before equalization, which levels the largest peaks and
  // so hides the tails. All the arguments must outlive this.
  Tails(const Model& model, int subgraph, const Calibration& unscaled,
        const RangeOptions& options);

  // Whether rare samples hold so much of a tensor's energy that a standard
  // error says little about other data.
  bool IsRuledByFew(TensorId id) const;
  // The same for any of the inputs and outputs.
  bool HasPortRuledByFew() const;

  // Moves kAuto's 8-bit ranges out past the extremes, for rarer samples.
  // Nothing if no range needs it.
  std::optional<GraphRanges> WithHeadroom(GraphRanges ranges) const;

 private:
  const TensorStatistics* Find(TensorId id) const;
  double Exponent(const Peaks& peaks) const;
  Range Reach(TensorId id, const Range& observed, double least_exponent) const;

  const Subgraph& graph_;
  Uses uses_;
  std::vector<TensorKey> keys_;
  const Calibration& unscaled_;
  const RangeOptions& options_;
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_TAILS_H_
