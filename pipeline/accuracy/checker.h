// Compares what a candidate becomes with the user's model.

#ifndef QCAST_PIPELINE_ACCURACY_CHECKER_H_
#define QCAST_PIPELINE_ACCURACY_CHECKER_H_

#include <vector>

#include "evaluate/comparison.h"
#include "improve/candidate.h"
#include "pipeline/options.h"

namespace qcast {

class Checker {
 public:
  // The first two come from the reservoir, so that a ranges file gives what the
  // data would. So do the others if there is no data.
  enum class Samples {
    kFewUnseen,  // Unseen: no step has learned from them.
    kReservoir,
    kAllUnseen,
    kAll,
  };

  // `source` is runnable. The arguments outlive this.
  Checker(const Model& source, const QuantizeOptions& options,
          const Candidate& candidate)
      : source_(source), options_(options), candidate_(candidate) {}

  // The entry points that have samples, the first with any data first.
  std::vector<int> Subgraphs() const;

  // Of those, the ones whose samples can show the model to be poor.
  std::vector<int> SubgraphsForFloor() const;

  // Whether CompareOnData takes this entry point.
  bool ReadsData(int subgraph) const;

  // Unsupported if there is nothing to compare, or no sample to do it on.
  absl::StatusOr<Comparison> Compare(const Model& model, int subgraph,
                                     Samples samples,
                                     bool with_layers = false) const;

 private:
  // Whether some sample starts in the middle of a text with an empty cache. No
  // real call does, and the model's answer to it swings with any small change.
  bool LacksPast(int subgraph) const;

  absl::StatusOr<Comparison> OnReservoir(const Model& model, int subgraph,
                                         Samples samples,
                                         ComparisonOptions settings) const;

  const Model& source_;
  const QuantizeOptions& options_;
  const Candidate& candidate_;
};

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_CHECKER_H_
