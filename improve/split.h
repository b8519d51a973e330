// The samples are divided before anything is fitted to them.

#ifndef QCAST_IMPROVE_SPLIT_H_
#define QCAST_IMPROVE_SPLIT_H_

#include <cstddef>
#include <set>
#include <vector>

#include "calibrate/statistics.h"

namespace qcast {

// The reservoir's samples for one entry point.
struct Split {
  bool has_texts() const { return !fit.empty() && fit[0].is_text(); }
  // The indices of those that choose or test.
  std::set<int64_t> HeldOut() const;

  int subgraph = 0;
  std::vector<Sample> fit;     // Ranges, factors and weights.
  std::vector<Sample> choose;  // Between candidates. None if there are too few.
  std::vector<Sample> test;    // For figures and verdicts alone.
};

// One for each entry point that has samples, in the order of the data.
std::vector<Split> SplitSamples(const Model& model, const Reservoir& reservoir);

// Of some texts. It reaches furthest into the cache, and calls most signatures.
const Sample& LongestText(const std::vector<Sample>& texts);

// As how many calls of its subgraph a sample counts.
int64_t CallsOf(const Model& model, const Sample& sample);

// A limit on work that does not depend on the machine.
struct WorkLimit {
  double macs;
  size_t least_samples;
};

// The first samples, as many as the limit allows.
std::vector<Sample> Affordable(const Model& model, std::vector<Sample> samples,
                               const WorkLimit& limit);

constexpr size_t kMostTestSamples = 32;

}  // namespace qcast

#endif  // QCAST_IMPROVE_SPLIT_H_
