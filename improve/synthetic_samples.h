// Samples for a model that comes without data: text of random tokens, pictures
// of smooth noise, and plain noise. They show which channels are large and how
// neighbours go together, which are traits of the model more than of the data.

#ifndef QCAST_IMPROVE_SYNTHETIC_SAMPLES_H_
#define QCAST_IMPROVE_SYNTHETIC_SAMPLES_H_

#include <vector>

#include "data/samples.h"
#include "ir/graph.h"

namespace qcast {

// Whether an entry point maps tokens to logits.
bool IsLanguageModel(const Model& model);

// Whether the input has the shape of float pixels.
bool IsPicture(const Tensor& input);

// At least `count`. None if an input can be made of no numbers, or the tokens
// are too few.
std::vector<Sample> SyntheticSamples(const Model& model,
                                     const EntryPoint& entry, int count = 4);

}  // namespace qcast

#endif  // QCAST_IMPROVE_SYNTHETIC_SAMPLES_H_
