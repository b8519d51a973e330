#include "evaluate/floor.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace qcast {
namespace {

constexpr double kMostDisagreement = 0.1;
// Below this the error is about a third of the signal.
constexpr double kRuinedSqnrDb = 10;
// A few steps of an 8-bit probability.
constexpr double kHarmlessChance = 4.0 / 256;
constexpr double kRuinedAgreement = 0.5;
// In nats. The perplexity is then half as high again.
constexpr double kPoorDivergence = 0.4;

// Near ties flip about in proportion to the size of the error.
double GapOfAgreement(double share) {
  return 20 * std::log10((1 - share) / kMostDisagreement) - 1e-9;
}

FloorGap GapOf(const char* kind, const Comparison::Output& output,
               double errors) {
  const double sqnr_db = output.error.sqnr_db();
  FloorGap gap = {kPoorSqnrDb - sqnr_db - errors * output.sqnr_error_db,
                  absl::StrFormat("%s '%s' has an SQNR of only %.1f dB", kind,
                                  output.name, sqnr_db),
                  sqnr_db < kRuinedSqnrDb && !output.is_cache};
  // Where a sigmoid is near zero on every sample, one step is most of it.
  if (output.is_probability && output.error.max_abs_error < kHarmlessChance)
    gap.is_ruined = false;
  // An id that is wrong is wrong by any amount.
  if (const std::optional<double> equal = output.equal_share) {
    gap.db = std::min(gap.db, GapOfAgreement(*equal));
    gap.is_ruined = gap.is_ruined && *equal < kRuinedAgreement;
  }
  return gap;
}

}  // namespace

FloorGap Worse(const FloorGap& a, const FloorGap& b) {
  return std::pair(a.is_ruined, a.db) >= std::pair(b.is_ruined, b.db) ? a : b;
}

FloorGap FindFloorGap(const Comparison& comparison, double errors) {
  // Most of the error in logits is in tokens that never come.
  if (const auto& language = comparison.language;
      language && language->is_of_texts) {
    return {10 * std::log10(language->kl_divergence / kPoorDivergence + 1e-30),
            absl::StrFormat("its KL divergence is %.2f, and its top token is "
                            "the float model's for %.0f%% of the text",
                            language->kl_divergence,
                            100 * language->top_token_agreement),
            language->top_token_agreement < kRuinedAgreement &&
                language->kl_divergence > kPoorDivergence};
  }
  FloorGap worst;
  for (const Comparison::Output& output : comparison.outputs) {
    worst = Worse(worst, GapOf("output", output, errors));
  }
  for (const Comparison::Output& tensor : comparison.stand_ins) {
    worst = Worse(worst, GapOf("tensor", tensor, errors));
  }
  // Most of the error in logits may be an offset, which changes no token.
  if (comparison.language &&
      comparison.language->top_token_agreement >= kRuinedAgreement) {
    worst.is_ruined = false;
  }
  // One near tie says nothing, however few the samples are.
  const int64_t changed = std::ssize(comparison.changes);
  if (!comparison.is_classifier || changed < 2) return worst;
  const Share agreed =
      Share::Of(comparison.samples - changed, comparison.samples);
  double gap_db = GapOfAgreement(agreed.value);
  // A model with half as many changes may show these by chance.
  if (agreed.high >= 1 - kMostDisagreement / 2) gap_db = std::min(gap_db, 0.0);
  return Worse(worst, {gap_db,
                       absl::StrFormat("the class is the float model's on only "
                                       "%.0f%% of %d samples",
                                       100 * agreed.value, comparison.samples),
                       agreed.high < kRuinedAgreement});
}

}  // namespace qcast
