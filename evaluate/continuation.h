// Lets both language models write, for a reader to compare.

#ifndef QCAST_EVALUATE_CONTINUATION_H_
#define QCAST_EVALUATE_CONTINUATION_H_

#include "data/run_options.h"
#include "evaluate/comparison.h"
#include "ir/graph.h"

namespace qcast {

// Both are runnable. Does nothing unless the comparison is of texts, and there
// is a tokenizer.
absl::Status AddContinuation(const Model& reference, const Model& quantized,
                             const RunOptions& run, Comparison& comparison);

}  // namespace qcast

#endif  // QCAST_EVALUATE_CONTINUATION_H_
