#include "improve/algorithm.h"

#include <functional>

namespace qcast {
namespace {

struct Row {
  Algorithm* run;
  Phase phase;
  Effort least_effort = Effort::kDefault;
  bool takes_texts = false;  // The others run a sample in one call.
};

constexpr Row kAlgorithms[] = {
    {RotateAsRecipeAsks, Phase::kBeforeSizing, Effort::kFast, true},
    {RotateResiduals, Phase::kBeforeSizing, Effort::kDefault, true},
    {BalanceColumns, Phase::kBeforeSizing, Effort::kDefault, true},
    {CalibrateOnTexts, Phase::kBeforeSizing, Effort::kFast, true},
    {RoundLayerByLayer, Phase::kAfterSizing, Effort::kDefault, true},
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
  ImproveContext without_texts = context;
  for (const Split& split : context.splits) {
    if (split.has_texts()) without_texts.float_times.clear();
  }
  std::erase_if(without_texts.splits, std::mem_fn(&Split::has_texts));
  for (const Row& row : kAlgorithms) {
    if (row.phase != phase || Rank(context.effort) < Rank(row.least_effort))
      continue;
    QCAST_RETURN_IF_ERROR(
        row.run(row.takes_texts ? context : without_texts, candidate, log));
  }
  log.held_out_samples = 0;
  for (const Split& split : context.splits) {
    for (const Sample& sample : split.choose)
      log.held_out_samples += candidate.used.contains(sample.index) ? 1 : 0;
  }
  return absl::OkStatus();
}

}  // namespace qcast
