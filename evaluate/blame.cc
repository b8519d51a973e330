#include "evaluate/blame.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <numeric>

#include "evaluate/prober.h"

namespace qcast {
namespace {

using probing::Effect;
using probing::Errors;
using probing::Layers;
using probing::Prober;
using probing::Twins;

constexpr int64_t kLeastSamples = 8;
// With more layers than twice this, stretches of them are tried first.
constexpr size_t kStretches = 96;
// A layer that is this exact differs from the float one only by its sums'
// order.
constexpr double kExactDb = 110;

// Adds up what `probe` finds on each sample.
template <typename Sums>
absl::StatusOr<std::vector<Sums>> Sum(
    const Layers& layers, const std::vector<Sample>& samples,
    const ParallelOptions& parallel,
    const std::function<
        absl::StatusOr<std::vector<Sums>>(Prober&, const Sample&)>& probe) {
  std::vector<Sums> totals;
  SampleList list(samples);
  std::list<Prober> probers;
  QCAST_RETURN_IF_ERROR(ForEachSample(list, parallel, [&]() -> Worker {
    return [&, &prober = probers.emplace_back(layers)](
               const Sample& sample) -> absl::StatusOr<Commit> {
      QCAST_ASSIGN_OR_RETURN(std::vector<Sums> found, probe(prober, sample));
      return [&totals, found = std::move(found)] {
        totals.resize(found.size());
        for (size_t i = 0; i < found.size(); ++i) totals[i].Merge(found[i]);
      };
    };
  }));
  return totals;
}

// By trial, without own errors. Each output counts by its own ratio of noise to
// signal.
absl::StatusOr<std::vector<Blame::Finding>> TryInFloat(
    const Layers& layers, const std::vector<Twins>& trials,
    const std::vector<Sample>& samples, const ParallelOptions& parallel) {
  const auto probe = [&](Prober& prober, const Sample& sample) {
    return prober.Effects(sample, trials);
  };
  QCAST_ASSIGN_OR_RETURN(const std::vector<Effect> effects,
                         Sum<Effect>(layers, samples, parallel, probe));
  const size_t outputs = layers.pairing.outputs.size();
  double whole = 0;
  for (size_t i = 0; i < std::min(outputs, effects.size()); ++i) {
    whole += effects[i].error.relative_noise();
  }
  std::vector<Blame::Finding> results(trials.size(), {.share = 0});
  for (size_t i = 0; i < effects.size(); ++i) {
    const Effect& effect = effects[i];
    if (!(effect.error.noise > 0) ||
        !std::isfinite(effect.error.noise + effect.shift)) {
      continue;
    }
    const double weight =
        effect.error.relative_noise() / whole / effect.error.noise;
    *results[i / outputs].share += weight * effect.fall();
    results[i / outputs].influence += weight * effect.shift;
  }
  return results;
}

// The suspects in the stretches that have the most blame.
absl::StatusOr<Twins> NarrowDown(const Layers& layers, const Twins& suspects,
                                 const std::vector<Sample>& samples,
                                 const ParallelOptions& parallel) {
  std::vector<Twins> stretches(kStretches);
  for (size_t i = 0; i < suspects.size(); ++i) {
    stretches[i * kStretches / suspects.size()].push_back(suspects[i]);
  }
  QCAST_ASSIGN_OR_RETURN(const std::vector<Blame::Finding> found,
                         TryInFloat(layers, stretches, samples, parallel));
  std::vector<int> order(kStretches);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int stretch) {
    return found[stretch].influence;
  });
  Twins worst;
  for (const int stretch : order) {
    if (worst.size() >= kStretches) break;
    std::ranges::copy(stretches[stretch], std::back_inserter(worst));
  }
  return worst;
}

}  // namespace

absl::StatusOr<Blame> FindBlame(const Program& reference,
                                const Program& quantized,
                                const Pairing& pairing,
                                std::vector<Sample> samples,
                                const BlameOptions& options) {
  const Layers layers(reference, quantized, pairing);
  QCAST_ASSIGN_OR_RETURN(
      const Errors own_errors,
      Sum<ErrorSums>(layers, samples, options.parallel, &Prober::OwnErrors));
  Blame blame;
  Twins suspects;
  for (int twin = 0; twin < std::ssize(own_errors); ++twin) {
    Blame::Finding& layer =
        blame.layers.emplace_back(Blame::Finding{own_errors[twin]});
    if (!layers.list[twin].is_separable) continue;
    if (layer.own_error.sqnr_db() < kExactDb) {
      suspects.push_back(twin);
    } else {
      layer.share = 0;
    }
  }
  // A trial runs half of the model, on average.
  const auto runs_per_sample =
      static_cast<int64_t>(std::min(suspects.size() / 2, kStretches) + 1);
  blame.samples =
      std::min(std::ssize(samples),
               std::max(options.runs / runs_per_sample, kLeastSamples));
  samples.resize(blame.samples);
  if (suspects.size() > 2 * kStretches) {
    QCAST_ASSIGN_OR_RETURN(
        suspects, NarrowDown(layers, suspects, samples, options.parallel));
  }
  std::vector<Twins> trials;
  for (const int twin : suspects) trials.push_back({twin});
  QCAST_ASSIGN_OR_RETURN(const std::vector<Blame::Finding> found,
                         TryInFloat(layers, trials, samples, options.parallel));
  for (size_t i = 0; i < suspects.size(); ++i) {
    blame.layers[suspects[i]].share = found[i].share;
    blame.layers[suspects[i]].influence = found[i].influence;
  }
  return blame;
}

}  // namespace qcast
