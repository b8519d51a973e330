#ifndef QCAST_REWRITE_FINALIZE_H_
#define QCAST_REWRITE_FINALIZE_H_

#include "model/graph.h"

namespace qcast {

// Makes a rewritten model ready to write: the interface gets back its names
// from `original`, operators get their lowest valid versions, and unused
// tensors and stale metadata go. Tensors are renumbered.
void Finalize(Model& model, const Model& original);

}  // namespace qcast

#endif  // QCAST_REWRITE_FINALIZE_H_
