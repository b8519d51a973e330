#include "pipeline/plans.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/interrupt.h"
#include "base/status.h"
#include "evaluate/acceptance.h"
#include "improve/mean_errors.h"
#include "improve/precision/budget.h"
#include "improve/precision/frontier.h"
#include "improve/precision/upgrades.h"
#include "improve/probes.h"

namespace qcast {
namespace {

// The shares of the noise that the plans along the frontier are to leave.
constexpr double kSharesLeft[] = {0.5, 0.25, 0.1};
constexpr size_t kSamples = 16;

class PlanFinder {
 public:
  PlanFinder(const LoadedModel& source, const Attempt& attempt,
             Holdout& holdout)
      : source_(source), written_(attempt.candidate), holdout_(holdout) {}

  std::vector<Summary::Plan>& plans() { return plans_; }

  // Without `flags`, it takes a budget that the plan meets.
  absl::Status Add(const Candidate& candidate,
                   const std::optional<std::string>& flags) {
    QCAST_ASSIGN_OR_RETURN(const Finished finished,
                           Finish(source_, {}, candidate, {}));
    QCAST_ASSIGN_OR_RETURN(
        const Comparison figures,
        holdout_.TestOnFew(finished.model, written_.used, kSamples));
    const Summary& summary = finished.result.summary;
    const double sqnr_db = figures.worst_sqnr_db();
    const std::string own =
        flags.value_or(absl::StrCat("--min-sqnr ", std::floor(sqnr_db)));
    if (flags ||
        (std::floor(sqnr_db) > plans_.back().sqnr_db && sqnr_db < kExactDb)) {
      plans_.push_back(
          {own, sqnr_db, summary.predicted_speed, summary.model.size_bytes});
    }
    return absl::OkStatus();
  }

  absl::Status AddRaised() {
    const Split& split = holdout_.split();
    const Probes probes(written_, split.subgraph, Probes::Kind::kOutputs);
    QCAST_ASSIGN_OR_RETURN(
        const auto layers,
        probes.FindBlame(written_, split.fit, holdout_.run()));
    QCAST_ASSIGN_OR_RETURN(
        const std::vector<PrecisionOption> options,
        FindFrontier(written_, split.subgraph, layers, kBudgetReason));
    Allocation taken;
    double noise = 1;
    for (const double share : kSharesLeft) {
      if (noise <= share || taken.options.size() == options.size()) continue;
      while (noise > share && taken.options.size() < options.size())
        noise -= taken.options.emplace_back(options[taken.options.size()]).gain;
      QCAST_ASSIGN_OR_RETURN(
          const Candidate raised,
          Raised(written_, split.subgraph, taken.overrides()));
      QCAST_RETURN_IF_ERROR(Add(raised, std::nullopt));
    }
    return absl::OkStatus();
  }

  absl::Status AddUnraised() {
    Candidate candidate = written_;
    if (std::erase_if(candidate.options.overrides, [](const auto& entry) {
          const std::string& reason = entry.second.reason;
          return reason == kBudgetReason || reason == kFloorReason ||
                 reason == kCheapReason;
        }) == 0)
      return absl::OkStatus();
    QCAST_RETURN_IF_ERROR(
        CorrectMeanErrors(candidate, holdout_.split().subgraph));
    return Add(candidate, "--min-sqnr 0");
  }

 private:
  // Beyond this a plan is the float model.
  static constexpr double kExactDb = 100;

  const LoadedModel& source_;
  const Candidate& written_;
  Holdout& holdout_;
  std::vector<Summary::Plan> plans_;
};

}  // namespace

absl::StatusOr<std::vector<Summary::Plan>> FindPlans(
    const LoadedModel& source, const Attempt& attempt, const Candidate& plain,
    const std::vector<Mode>& modes, Holdout& holdout) {
  PlanFinder finder(source, attempt, holdout);
  std::vector<absl::Status> outcomes = {finder.Add(attempt.candidate, "")};
  const bool is_measured = !finder.plans().empty();
  if (is_measured && MayRaise(plain.options) &&
      IsBlameAffordable(plain.model)) {
    outcomes.push_back(finder.AddRaised());
    outcomes.push_back(finder.AddUnraised());
  }
  for (const Mode mode : modes) {
    if (!is_measured) break;
    Candidate other = plain;
    other.options.mode = mode;
    other.ranges.assign(other.ranges.size(), {});
    outcomes.push_back(finder.Add(
        other, absl::StrCat("--mode ", ToString(mode), " --effort fast")));
  }
  // A plan that cannot be made or run is only left out.
  for (const absl::Status& status : outcomes) {
    if (EndsJob(status)) return status;
  }
  return std::move(finder.plans());
}

}  // namespace qcast
