#include "improve/split.h"

#include <algorithm>

#include "data/text/decoder.h"
#include "targets/cost.h"

namespace qcast {
namespace {

constexpr size_t kLeastToChoose = 4;
// Each candidate runs on the samples that choose, so a large model takes fewer.
constexpr WorkLimit kToHoldOut = {1e11, 8};

}  // namespace

std::set<int64_t> Split::HeldOut() const {
  std::set<int64_t> indices;
  for (const auto* samples : {&choose, &test}) {
    for (const Sample& sample : *samples) indices.insert(sample.index);
  }
  return indices;
}

std::vector<Split> SplitSamples(const Model& model,
                                const Reservoir& reservoir) {
  std::vector<Split> splits;
  for (const EntryPoint& entry : EntryPoints(model)) {
    std::vector<Sample> all = reservoir.samples();
    std::erase_if(all, [&](const Sample& sample) {
      return sample.subgraph != entry.subgraph;
    });
    if (all.empty() ||
        std::ranges::count(splits, entry.subgraph, &Split::subgraph) > 0)
      continue;
    // A fifth each, as is usual. The reservoir's order is random.
    const size_t fifth = std::min(std::max<size_t>((all.size() + 2) / 5, 1),
                                  Affordable(model, all, kToHoldOut).size());
    const auto choose =
        all.begin() + static_cast<int64_t>(
                          std::min({fifth, kMostTestSamples, all.size() - 1}));
    // Texts between those that fit are about the same things, and flatter a
    // model.
    if (all[0].is_text()) {
      std::vector<int64_t> indices(all.size());
      std::ranges::transform(all, indices.begin(), &Sample::index);
      std::ranges::sort(indices);
      const int64_t end = indices[choose - all.begin()];
      std::ranges::stable_partition(
          all, [&](const Sample& text) { return text.index < end; });
    }
    const auto fit =
        choose + static_cast<int64_t>(all.size() < kLeastToChoose ? 0 : fifth);
    splits.push_back({entry.subgraph,
                      {fit, all.end()},
                      {choose, fit},
                      {all.begin(), choose}});
  }
  std::ranges::sort(splits, {},
                    [](const Split& split) { return split.fit[0].index; });
  return splits;
}

const Sample& LongestText(const std::vector<Sample>& texts) {
  return *std::ranges::max_element(
      texts, {}, [](const Sample& text) { return text.tokens.size(); });
}

int64_t CallsOf(const Model& model, const Sample& sample) {
  if (!sample.is_text()) return 1;
  const absl::StatusOr<Decoder> decoder = Decoder::Find(model);
  return decoder.ok() && decoder->has_cache ? std::ssize(sample.tokens) : 1;
}

std::vector<Sample> Affordable(const Model& model, std::vector<Sample> samples,
                               const WorkLimit& limit) {
  if (samples.empty()) return samples;
  const double each = WorkOf(model.subgraphs[samples[0].subgraph]);
  size_t count = 0;
  for (double work = 0; count < samples.size(); ++count) {
    work += each * static_cast<double>(CallsOf(model, samples[count]));
    if (work > limit.macs && count >= limit.least_samples) break;
  }
  samples.resize(count);
  return samples;
}

}  // namespace qcast
