#include "pipeline/accuracy/refine.h"

#include <algorithm>
#include <ranges>

#include "base/interrupt.h"
#include "improve/round/refit.h"
#include "improve/split.h"
#include "pipeline/accuracy/judge.h"

namespace qcast {
namespace {

constexpr size_t kSearchedRanges = 12;
constexpr Allowance kToSearch = {3e10, 6};

}  // namespace

absl::StatusOr<Candidate> SearchRanges(Candidate candidate,
                                       const std::vector<Sample>& samples,
                                       const RunOptions& options) {
  QCAST_ASSIGN_OR_RETURN(
      const Judge judge,
      Judge::Create(candidate.model, Judge::Probes::kLogits,
                    Affordable(candidate.model, samples, kToSearch), options));
  QCAST_ASSIGN_OR_RETURN(const auto blame, judge.FindBlame(candidate));
  std::vector<std::pair<TensorId, double>> worst(blame.begin(), blame.end());
  std::ranges::stable_sort(worst, std::greater(),
                           &std::pair<TensorId, double>::second);
  QCAST_ASSIGN_OR_RETURN(Judge::Verdict best, judge.Measure(candidate));
  for (const auto& [id, share] : worst | std::views::take(kSearchedRanges)) {
    TensorRange& range = candidate.ranges[samples[0].subgraph][id];
    if (range.is_pinned || range.is_mask || !range.is_known()) continue;
    const Range start = range.chosen;
    for (const float factor : {0.7F, 0.85F, 1.2F}) {
      const Range kept =
          std::exchange(range.chosen, {start.min * factor, start.max * factor});
      const absl::StatusOr<Judge::Verdict> verdict = judge.Measure(candidate);
      if (EndsJob(verdict.status())) return verdict.status();
      if (verdict.ok() && verdict->mean_sqnr_db() > best.mean_sqnr_db()) {
        best = *verdict;
      } else {
        range.chosen = kept;
      }
    }
  }
  return candidate;
}

absl::StatusOr<Candidate> Refit(Candidate candidate,
                                const std::vector<Sample>& samples,
                                const RoundOptions& options, int threads) {
  const int subgraph = samples[0].subgraph;
  candidate.ForgetRounding(subgraph);
  QCAST_ASSIGN_OR_RETURN(const Planned planned, PlanCandidate(candidate));
  QCAST_ASSIGN_OR_RETURN(
      auto layers,
      RefitLayers(candidate.model, planned.plan.subgraphs[subgraph], samples,
                  options, threads));
  for (auto& [id, layer] : layers) {
    candidate.rounded[{subgraph, id}] = std::move(layer);
  }
  return candidate;
}

}  // namespace qcast
