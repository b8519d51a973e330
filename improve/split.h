// Which of the reservoir's samples the techniques learn from, and which judge
// them.

#ifndef QCAST_IMPROVE_SPLIT_H_
#define QCAST_IMPROVE_SPLIT_H_

#include <cstddef>
#include <vector>

#include "improve/candidate.h"

namespace qcast {

// The reservoir's samples for one entry point.
std::vector<Sample> SamplesFor(const Reservoir& reservoir, int subgraph);

struct SampleSplit {
  // Both are empty if there are too few. A large model takes fewer.
  static SampleSplit Of(const Candidate& candidate, int subgraph);

  std::vector<Sample> fit;
  std::vector<Sample> held_out;
};

// A limit on work that does not depend on the machine.
struct Allowance {
  double macs;
  size_t least_samples;
};

// The multiply-accumulates of one run, and never zero.
double WorkOf(const Subgraph& graph);

// The first samples, as many as the allowance pays for.
std::vector<Sample> Affordable(const Model& model, std::vector<Sample> samples,
                               const Allowance& allowance);

}  // namespace qcast

#endif  // QCAST_IMPROVE_SPLIT_H_
