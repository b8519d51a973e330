// Texts that a language model writes itself, where its user has too few.

#ifndef QCAST_IMPROVE_OWN_TEXTS_H_
#define QCAST_IMPROVE_OWN_TEXTS_H_

#include <vector>

#include "data/run_options.h"
#include "improve/split.h"

namespace qcast {

// Whether it is a Decoder without an encoder, and not too large.
bool CanWriteTexts(const Model& model);

// Adds to the split that has texts, or makes one if there is no split at all.
// Returns whether the texts that test are the model's own.
absl::StatusOr<bool> AddOwnTexts(const Model& model, const RunOptions& run,
                                 std::vector<Split>& splits);

}  // namespace qcast

#endif  // QCAST_IMPROVE_OWN_TEXTS_H_
