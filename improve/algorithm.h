// The algorithms that win accuracy at no cost in precision. Each is one file,
// and one line in algorithm.cc.

#ifndef QCAST_IMPROVE_ALGORITHM_H_
#define QCAST_IMPROVE_ALGORITHM_H_

#include <map>
#include <optional>
#include <vector>

#include "data/run_options.h"
#include "improve/accuracy_log.h"
#include "improve/candidate.h"
#include "improve/effort.h"
#include "improve/split.h"

namespace qcast {

struct ImproveContext {
  std::vector<Split> splits;
  RunOptions run;
  Effort effort = Effort::kDefault;
  // A precision search follows, for about this SQNR. If the model is not well
  // above it, equalization lets RELU6 clip hardly anything new, which no
  // precision would win back, and leaves the other samples unseen.
  std::optional<double> budget_db;
  bool has_floor = true;
  std::map<int, double>
      float_times;          // By entry point's subgraph, as predicted.
  bool keeps_mode = false;  // Hybrid operators were asked for by name.
  // Whether there is room to run the whole model beside the float one.
  bool may_evaluate = true;
};

// It fits to the splits' `fit`, and notes which samples it has used. A change
// that may do harm is kept only by the acceptance rule, on their `choose`.
using Algorithm = absl::Status(const ImproveContext&, Candidate&, AccuracyLog&);
Algorithm RotateAsRecipeAsks;
Algorithm RotateResiduals;
Algorithm BalanceColumns;
Algorithm CalibrateOnTexts;
Algorithm RoundLayerByLayer;
Algorithm EqualizeAndRound;
Algorithm RaiseWhereCheap;
Algorithm AvoidSlowdown;
Algorithm ReconstructBlocks;

// --max-size decides the weights' types between the two.
enum class Phase { kBeforeSizing, kAfterSizing };

// Runs those of that phase that the effort allows.
absl::Status Improve(Phase phase, const ImproveContext& context,
                     Candidate& candidate, AccuracyLog& log);

}  // namespace qcast

#endif  // QCAST_IMPROVE_ALGORITHM_H_
