// Text of random tokens, for a language model that comes without data. It shows
// which channels are large, which is a trait of the model more than of the
// text.

#ifndef QCAST_IMPROVE_SYNTHETIC_SAMPLES_H_
#define QCAST_IMPROVE_SYNTHETIC_SAMPLES_H_

#include <vector>

#include "data/samples.h"
#include "ir/graph.h"

namespace qcast {

// Whether an entry point maps tokens to logits.
bool IsLanguageModel(const Model& model);

// None unless the entry point takes a sequence of tokens.
std::vector<Sample> SyntheticSamples(const Model& model,
                                     const EntryPoint& entry);

}  // namespace qcast

#endif  // QCAST_IMPROVE_SYNTHETIC_SAMPLES_H_
