#include "improve/precision/headroom.h"

#include <algorithm>
#include <cmath>

#include "ir/geometry.h"
#include "ir/responsive.h"

namespace qcast {
namespace {

// So another data set of this size passes the reach once in twenty times.
constexpr double kMoreData = 20;
// Beyond it the values have no finite variance, and so no SQNR.
constexpr double kLargestExponent = 0.5;

// The largest peak grows as a power of the data's size, which Hill's estimate
// gives (Weissman, 1978).
float Growth(const Peaks& peaks, const std::set<int64_t>& ignored) {
  std::vector<double> logs;
  for (const auto& [value, sample] : peaks.peaks()) {
    if (value > 0 && !ignored.contains(sample)) logs.push_back(std::log(value));
  }
  double exponent = 0;
  for (const double value : logs)
    exponent += (value - logs.back()) /
                std::max(static_cast<double>(logs.size()) - 1, 1.0);
  return static_cast<float>(
      std::pow(kMoreData, std::min(exponent, kLargestExponent)));
}

}  // namespace

GraphRanges WithHeadroom(const Candidate& candidate, int subgraph,
                         const Calibration& tails) {
  GraphRanges ranges = candidate.ranges[subgraph];
  const RangeOptions& options = candidate.range_options;
  if (options.estimator != Estimator::kAuto || options.steps > 255)
    return ranges;
  const Subgraph& graph = candidate.model.subgraphs[subgraph];
  const std::vector<TensorKey> keys = TensorKeys(candidate.model, subgraph);
  const Uses uses(graph);
  for (TensorId id = 0; id < std::ssize(ranges); ++id) {
    TensorRange& range = ranges[id];
    // A tensor that was added since has the tails of its source.
    TensorId source = id;
    while (source != kNoTensor && !tails.tensors.contains(keys[source])) {
      source = uses.producer(source) == Uses::kNone
                   ? kNoTensor
                   : graph.operators[uses.producer(source)].input(0);
    }
    if (source == kNoTensor || !range.is_known() || range.is_pinned ||
        range.is_mask)
      continue;
    const TensorStatistics& seen = tails.tensors.at(keys[source]);
    Range reach = {std::min(range.observed.min, 0.0F) *
                       Growth(seen.lowest, options.ignored_samples),
                   std::max(range.observed.max, 0.0F) *
                       Growth(seen.highest, options.ignored_samples)};
    if (const int producer = uses.producer(id); producer != Uses::kNone) {
      reach = reach.ClampedTo(FusedClamp(graph.operators[producer].attributes)
                                  .value_or(Range::All()));
    }
    range.chosen =
        range.chosen.Union(reach.ClampedTo(ResponsiveRange(graph, uses, id)));
  }
  return ranges;
}

}  // namespace qcast
