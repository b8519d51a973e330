#ifndef QCAST_REWRITE_FINALIZE_H_
#define QCAST_REWRITE_FINALIZE_H_

#include "base/status.h"
#include "ir/graph.h"

namespace qcast {

// Fails for a model that would lose something if it were written anew.
absl::Status CheckRewritable(const Model& model);

// Makes a rewritten model ready to write: the interface gets back its names
// from `original`, operators get their lowest valid versions, and unused
// tensors and stale metadata go. Tensors are renumbered.
void Finalize(Model& model, const Model& original);

}  // namespace qcast

#endif  // QCAST_REWRITE_FINALIZE_H_
