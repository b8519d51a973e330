// Lets a Decoder write.

#ifndef QCAST_DATA_TEXT_GENERATE_H_
#define QCAST_DATA_TEXT_GENERATE_H_

#include <span>

#include "data/samples.h"
#include "kernels/program.h"

namespace qcast {

enum class Sampling { kTopToken, kRandom };

// Continues each text, which has a token or more, until it has `length`. A
// text's index seeds its choices. All their caches are in memory.
absl::Status Generate(const Program& program, std::span<Sample> texts,
                      int length, Sampling sampling);

}  // namespace qcast

#endif  // QCAST_DATA_TEXT_GENERATE_H_
