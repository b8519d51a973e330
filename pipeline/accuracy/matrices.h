// Better weights for dense layers with float activations, where they get less
// than 8 bits or the model is a language model. It works layer by layer, and
// across all the signatures that share the weights.

#ifndef QCAST_PIPELINE_ACCURACY_MATRICES_H_
#define QCAST_PIPELINE_ACCURACY_MATRICES_H_

#include <map>
#include <vector>

#include "improve/accuracy_log.h"
#include "improve/candidate.h"
#include "pipeline/options.h"

namespace qcast {

class MatrixSteps {
 public:
  // The steps do nothing for other models, and at Effort::kFast.
  MatrixSteps(Effort effort, Candidate& candidate, AccuracyLog& log);

  // Scales the columns, and notes how much each one counts (AWQ).
  absl::Status Balance();

  // Rounds with feedback (GPTQ).
  absl::Status Round();

  // By entry point, the one with the most rows first. A language model without
  // data has synthetic ones.
  const std::vector<std::vector<Sample>>& samples() const { return samples_; }

 private:
  Candidate& candidate_;
  AccuracyLog& log_;
  bool applies_ = false;
  bool is_synthetic_ = false;
  bool rounds_ = false;
  std::vector<std::vector<Sample>> samples_;
  // By column of a table that is also a layer: how much its lookups count.
  std::map<ConstantKey, std::vector<float>> lookup_energies_;
};

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_MATRICES_H_
