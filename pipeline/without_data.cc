#include "pipeline/without_data.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/interrupt.h"
#include "base/status.h"
#include "evaluate/acceptance.h"
#include "improve/synthetic_samples.h"
#include "targets/cost.h"

namespace qcast {
namespace {

constexpr int kToCheck = 4;
constexpr int kToFit = 48;
// A job without data takes moments, and the check is not to change that.
constexpr double kMostMacs = 5e9;
constexpr int64_t kMostBytes = 128 << 20;

// A loop may never end on noise.
bool IsSuited(const LoadedModel& source, int subgraph) {
  return source.size() <= kMostBytes &&
         WorkOf(source.model.subgraphs[subgraph]) <= kMostMacs &&
         std::ranges::none_of(
             source.model.subgraphs, [](const Subgraph& graph) {
               return std::ranges::count(graph.operators, OpCode::WHILE,
                                         &Operator::code) > 0;
             });
}

}  // namespace

absl::StatusOr<Attempt> UseSyntheticSamples(const SyntheticStep& step,
                                            const LoadedModel& source,
                                            Attempt attempt) {
  const Model model = attempt.candidate.model;
  const EntryPoint entry = EntryPoints(model)[0];
  if (step.effort == Effort::kFast || !IsSuited(source, entry.subgraph))
    return attempt;
  Holdout holdout(source.model,
                  {.subgraph = entry.subgraph,
                   .test = SyntheticSamples(model, entry, kToCheck)},
                  step.run);
  absl::StatusOr<Comparison> check =
      holdout.TestOnFew(attempt.finished.model, {}, kToCheck);
  if (EndsJob(check.status())) return check.status();
  if (!check.ok() || check->outputs.empty()) return attempt;
  // Only pictures have enough in common to be worth fitting to. A language
  // model's steps have had their synthetic text already.
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  if ((step.effort == Effort::kMax ||
       check->worst_sqnr_db() < kPoorSqnrDb + kAboveFloorDb) &&
      std::ranges::all_of(graph.inputs, [&](TensorId id) {
        return IsPicture(graph.tensors[id]);
      })) {
    const std::vector<Sample> all = SyntheticSamples(model, entry, kToFit);
    const auto fit = all.begin() + kToFit / 4;
    absl::StatusOr<Attempt> fitted = step.restart(
        {entry.subgraph, {fit, all.end()}, {all.begin() + kToCheck, fit}});
    const absl::StatusOr<Comparison> after =
        fitted.ok() ? holdout.TestOnFew(fitted->finished.model, {}, kToCheck)
                    : fitted.status();
    if (EndsJob(after.status())) return after.status();
    if (after.ok() && IsBetter(*after, *check)) {
      attempt = *std::move(fitted);
      attempt.finished.result.summary.accuracy = {
          .steps = {{"rounding for synthetic samples",
                     GainDb(*after, *check).value, true}}};
      check = after;
    }
  }
  Summary& summary = attempt.finished.result.summary;
  if (check->worst_sqnr_db() < kPoorSqnrDb) {
    summary.warnings.push_back(absl::StrFormat(
        "on synthetic samples an output has an SQNR of only %.1f dB. Give real "
        "ones with --data, so that qcast can check and repair the model.",
        check->worst_sqnr_db()));
  }
  summary.synthetic_check = *std::move(check);
  return attempt;
}

}  // namespace qcast
