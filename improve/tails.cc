#include "improve/tails.h"

#include <algorithm>
#include <cmath>

#include "ir/geometry.h"
#include "ir/responsive.h"

namespace qcast {
namespace {

// The headroom is for a set of data so many times the size of that seen.
constexpr double kMoreData = 20;
constexpr double kLargestHeadroom = 3;
// A lighter tail loses less to clipping than it would to coarser steps.
constexpr double kExponentForHeadroom = 0.135;
// From here on, the samples' energies have no finite variance.
constexpr double kExponentOfRuleByFew = 0.25;

}  // namespace

Tails::Tails(const Model& model, int subgraph, const Calibration& unscaled,
             const RangeOptions& options)
    : graph_(model.subgraphs[subgraph]),
      uses_(graph_),
      keys_(TensorKeys(model, subgraph)),
      unscaled_(unscaled),
      options_(options) {}

bool Tails::IsRuledByFew(TensorId id) const {
  const TensorStatistics* seen = Find(id);
  if (seen == nullptr) return false;
  Peaks magnitudes = seen->highest;
  magnitudes.Merge(seen->lowest);
  return Exponent(magnitudes) >= kExponentOfRuleByFew;
}

bool Tails::HasPortRuledByFew() const {
  const auto is_ruled = [&](TensorId id) { return IsRuledByFew(id); };
  return std::ranges::any_of(graph_.inputs, is_ruled) ||
         std::ranges::any_of(graph_.outputs, is_ruled);
}

std::optional<GraphRanges> Tails::WithHeadroom(GraphRanges ranges) const {
  if (options_.estimator != Estimator::kAuto || options_.steps > 255) {
    return std::nullopt;
  }
  // No tensor may clip the samples that rule the model.
  const double least_exponent = HasPortRuledByFew() ? 0 : kExponentForHeadroom;
  bool has_widened = false;
  for (TensorId id = 0; id < std::ssize(ranges); ++id) {
    TensorRange& range = ranges[id];
    if (!range.is_known() || range.is_pinned || range.is_mask) continue;
    const Range wider =
        range.chosen.Union(Reach(id, range.observed, least_exponent));
    if (wider.width() > range.chosen.width()) {
      range.chosen = wider;
      has_widened = true;
    }
  }
  if (!has_widened) return std::nullopt;
  return ranges;
}

// A float tensor that was added since has the tails of its source.
const TensorStatistics* Tails::Find(TensorId id) const {
  if (id == kNoTensor || !graph_.tensors[id].is_float()) return nullptr;
  const auto seen = unscaled_.tensors.find(keys_[id]);
  if (seen != unscaled_.tensors.end()) return &seen->second;
  const int producer = uses_.producer(id);
  return producer == Uses::kNone ? nullptr
                                 : Find(graph_.operators[producer].input(0));
}

// Hill's estimate: the largest peak grows as this power of the data's size.
double Tails::Exponent(const Peaks& peaks) const {
  std::vector<double> logs;
  for (const auto& [value, sample] : peaks.peaks()) {
    if (value > 0 && !options_.wild_samples.contains(sample)) {
      logs.push_back(std::log(value));
    }
  }
  if (logs.size() < 2) return 0;
  double sum = 0;
  for (const double value : logs) sum += value - logs.back();
  return sum / static_cast<double>(logs.size() - 1);
}

// What rarer samples reach, or zero at an end whose tail is too light.
Range Tails::Reach(TensorId id, const Range& observed,
                   double least_exponent) const {
  const TensorStatistics* seen = Find(id);
  if (seen == nullptr) return {0, 0};
  const auto headroom = [&](const Peaks& peaks) {
    const double exponent = Exponent(peaks);
    if (exponent < least_exponent) return 0.0F;
    return static_cast<float>(
        std::min(std::pow(kMoreData, exponent), kLargestHeadroom));
  };
  Range reach = {std::min(observed.min, 0.0F) * headroom(seen->lowest),
                 std::max(observed.max, 0.0F) * headroom(seen->highest)};
  if (const int producer = uses_.producer(id); producer != Uses::kNone) {
    reach = reach.ClampedTo(FusedClamp(graph_.operators[producer].attributes)
                                .value_or(Range::All()));
  }
  return reach.ClampedTo(ResponsiveRange(graph_, uses_, id));
}

}  // namespace qcast
