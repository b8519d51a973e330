#include "improve/split.h"

#include <algorithm>

#include "targets/cost.h"

namespace qcast {
namespace {

constexpr size_t kLeastSamples = 4;
constexpr size_t kLeastHeldOut = 3;
constexpr Allowance kToJudge = {1e11, 8};
constexpr Allowance kToFit = {4e11, 24};

}  // namespace

std::vector<Sample> SamplesFor(const Reservoir& reservoir, int subgraph) {
  std::vector<Sample> samples = reservoir.samples();
  std::erase_if(samples, [&](const Sample& sample) {
    return sample.subgraph != subgraph;
  });
  return samples;
}

SampleSplit SampleSplit::Of(const Candidate& candidate, int subgraph) {
  const std::vector<Sample> all =
      SamplesFor(candidate.calibration.reservoir, subgraph);
  if (all.size() < kLeastSamples) return {};
  std::vector<Sample> held_out = all;
  held_out.resize(
      std::min(std::max(all.size() / 3, kLeastHeldOut), all.size() / 2));
  held_out = Affordable(candidate.model, std::move(held_out), kToJudge);
  return {Affordable(candidate.model,
                     {all.begin() + std::ssize(held_out), all.end()}, kToFit),
          held_out};
}

double WorkOf(const Subgraph& graph) {
  double macs = 1;
  for (const Operator& op : graph.operators) {
    macs += static_cast<double>(CountMacs(graph, op));
  }
  return macs;
}

std::vector<Sample> Affordable(const Model& model, std::vector<Sample> samples,
                               const Allowance& allowance) {
  const double each = WorkOf(model.subgraphs[samples[0].subgraph]);
  samples.resize(std::min(samples.size(),
                          std::max(static_cast<size_t>(allowance.macs / each),
                                   allowance.least_samples)));
  return samples;
}

}  // namespace qcast
