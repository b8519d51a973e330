#include "improve/algorithm.h"

namespace qcast {
namespace {

struct Row {
  Algorithm* run;
  Phase phase;
  bool is_slow = false;  // Only --effort max takes it.
};

constexpr Row kAlgorithms[] = {
    {BalanceColumns, Phase::kBeforeSizing},
    {RoundLayerByLayer, Phase::kAfterSizing},
    {EqualizeAndRound, Phase::kAfterSizing},
};

}  // namespace

absl::Status Improve(Phase phase, const ImproveContext& context,
                     Candidate& candidate, AccuracyLog& log) {
  if (context.effort == Effort::kFast ||
      candidate.options.mode == Mode::kFloat16)
    return absl::OkStatus();
  for (const Row& row : kAlgorithms) {
    if (row.phase != phase || (row.is_slow && context.effort != Effort::kMax))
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
