#include "improve/algorithm.h"

namespace qcast {
namespace {

struct Row {
  Algorithm* run;
  Phase phase;
  Effort least_effort = Effort::kDefault;
};

constexpr Row kAlgorithms[] = {
    {BalanceColumns, Phase::kBeforeSizing},
    {RoundLayerByLayer, Phase::kAfterSizing},
    {EqualizeAndRound, Phase::kAfterSizing},
    {AvoidSlowdown, Phase::kAfterSizing, Effort::kFast},
    {RaiseWhereCheap, Phase::kAfterSizing},
    {ReconstructBlocks, Phase::kAfterSizing, Effort::kMax},
};

int Rank(Effort effort) {
  return effort == Effort::kFast ? 0 : effort == Effort::kDefault ? 1 : 2;
}

}  // namespace

absl::Status Improve(Phase phase, const ImproveContext& context,
                     Candidate& candidate, AccuracyLog& log) {
  if (candidate.options.mode == Mode::kFloat16) return absl::OkStatus();
  for (const Row& row : kAlgorithms) {
    if (row.phase != phase || Rank(context.effort) < Rank(row.least_effort))
      continue;
    QCAST_RETURN_IF_ERROR(row.run(context, candidate, log));
  }
  log.held_out_samples = 0;
  for (const Split& split : context.splits) {
    for (const Sample& sample : split.choose)
      log.held_out_samples += candidate.used.contains(sample.index) ? 1 : 0;
  }
  return absl::OkStatus();
}

}  // namespace qcast
