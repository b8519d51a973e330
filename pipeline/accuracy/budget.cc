#include "pipeline/accuracy/budget.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "base/interrupt.h"
#include "evaluate/floor.h"
#include "improve/moves.h"
#include "pipeline/check.h"

namespace qcast {
namespace {

// After so many rounds of blame, all that is left is raised at once.
struct Limits {
  int rounds;
  int lowerings;
};
constexpr Limits kForBudget = {16, 48};
// Nobody has asked for that search, so it is kept short.
constexpr Limits kForFloor = {8, 8};
// The share of the error that one round sets out to remove.
constexpr double kLeastStride = 0.2;
constexpr double kLargestStride = 0.7;
// Other samples may be worse by so many standard errors, up to a limit.
constexpr double kMarginErrors = 2;
constexpr double kLargestMarginDb = 4;
// Other data may lack the few samples that rule an output, or have rarer ones.
// No standard error covers that, so this is added, and there is no limit.
constexpr double kRareMarginDb = 4;
constexpr int kRedraws = 3;

struct Outcome {
  // Met also with a margin for samples that were not seen.
  bool is_safe() const { return is_met && shortfall_db == 0; }

  std::vector<Move> moves;
  bool is_met = false;
  double shortfall_db = 0;
  size_t trial = 0;
};

class Search {
 public:
  Search(const Budget& budget, const Judge& judge, const Tails& tails,
         int subgraph, const Candidate& candidate, AccuracyLog& log)
      : budget_(budget),
        judge_(judge),
        tails_(tails),
        subgraph_(subgraph),
        base_(candidate),
        moves_(candidate, subgraph),
        results_(LastResults(candidate.model, subgraph)),
        ranges_(candidate.ranges[subgraph]),
        is_asked_for_(budget.min_sqnr_db || budget.max_drop_points),
        limits_(is_asked_for_ ? kForBudget : kForFloor),
        log_(log) {}

  absl::StatusOr<std::pair<Candidate, double>> Run() {
    QCAST_RETURN_IF_ERROR(FindHeads());
    QCAST_ASSIGN_OR_RETURN(const Outcome plain, Try({}));
    Outcome best = plain;
    // The samples that judge a model also set its ranges, so they never show
    // what rarer ones would lose to clipping.
    const bool is_trusted =
        !is_asked_for_ || (plain.is_safe() && !tails_.HasPortRuledByFew());
    const std::optional<GraphRanges> roomy =
        is_trusted ? std::nullopt : tails_.WithHeadroom(ranges_);
    if (roomy) {
      ranges_ = *roomy;
      QCAST_ASSIGN_OR_RETURN(best, Try({}));
      QCAST_RETURN_IF_ERROR(Climb(best));
    }
    // Headroom may put the budget out of reach, as on an integer output.
    if (!roomy || !best.is_met) {
      ranges_ = base_.ranges[subgraph_];
      best = plain;
      QCAST_RETURN_IF_ERROR(Climb(best));
    }
    if (!best.is_met) return Unmet();
    const double slack_db =
        is_asked_for_ || best.is_safe() ? 0 : kSameShortfallDb;
    if (slack_db > 0 && plain.shortfall_db <= best.shortfall_db + slack_db) {
      best = plain;
    }
    QCAST_RETURN_IF_ERROR(Lower(slack_db, best));
    log_.trials[best.trial].is_chosen = true;
    return std::pair(With(best.moves), best.shortfall_db);
  }

 private:
  // Blame comes from samples that seldom include the few that rule an output,
  // so it overlooks that output's own layers.
  absl::Status FindHeads() {
    QCAST_ASSIGN_OR_RETURN(const Planned planned, PlanCandidate(base_));
    for (const TensorId id : results_) {
      if (!tails_.IsRuledByFew(id)) continue;
      heads_.merge(
          moves_.ForHead(id, base_, planned.plan.subgraphs[subgraph_]));
    }
    return absl::OkStatus();
  }

  Move Raised(std::vector<Move> moves) const {
    if (!moves.empty()) moves.push_back(heads_);
    return moves_.Joined(moves);
  }

  // Raises until an outcome is safe or nothing is left, and keeps the best.
  absl::Status Climb(Outcome& best) {
    Outcome outcome = best;
    for (int round = 0; !outcome.is_safe(); ++round) {
      std::vector<Move> moves = outcome.moves;
      QCAST_RETURN_IF_ERROR(Raise(budget_.uses_blame && round < limits_.rounds,
                                  outcome.shortfall_db, moves));
      if (moves.size() == outcome.moves.size()) break;
      QCAST_ASSIGN_OR_RETURN(outcome, Try(std::move(moves)));
      if (std::pair(outcome.is_met, -outcome.shortfall_db) >
          std::pair(best.is_met, -best.shortfall_db)) {
        best = outcome;
      }
    }
    // The judge's samples are only a guide: all the data may still meet it.
    return best.is_met ? absl::OkStatus() : CheckOnAllData(best);
  }

  Candidate With(const std::vector<Move>& moves) const {
    Candidate candidate = base_;
    candidate.ranges[subgraph_] = ranges_;
    moves_.Apply(Raised(moves),
                 is_asked_for_ ? "the accuracy budget needs it"
                               : "with less the model would be poor",
                 candidate.options);
    return candidate;
  }

  double goal_db() const {
    return budget_.min_sqnr_db.value_or(-Range::kInfinity);
  }

  static double BelowFloor(const Comparison& comparison,
                           std::optional<double> margin_db) {
    return margin_db ? std::max(FindFloorGap(comparison).db + *margin_db, 0.0)
                     : 0;
  }

  // How far the worst output is below the goal and its margin; zero if none is.
  double Shortfall(const Comparison& comparison,
                   const std::vector<TensorId>& ids) const {
    const std::vector<Comparison::Output>& outputs = comparison.outputs;
    double shortfall = BelowFloor(comparison, budget_.above_floor_db);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const double errors = kMarginErrors * outputs[i].sqnr_error_db;
      const double margin = i < ids.size() && tails_.IsRuledByFew(ids[i])
                                ? errors + kRareMarginDb
                                : std::min(errors, kLargestMarginDb);
      shortfall =
          std::max(shortfall, goal_db() + margin - outputs[i].error.sqnr_db());
    }
    return shortfall;
  }

  // All the data is read only if the judge's samples leave a shortfall of at
  // most `useful_db`.
  absl::StatusOr<Outcome> Try(std::vector<Move> moves,
                              double useful_db = Range::kInfinity) {
    QCAST_ASSIGN_OR_RETURN(const Judge::Verdict verdict,
                           judge_.Measure(With(moves)));
    const Move all = Raised(moves);
    const AccuracyLog::Trial trial = {
        .cost = moves_.Share(all),
        .sqnr_db = verdict.worst_sqnr_db(),
        .raised_operators = static_cast<int>(all.size())};
    Outcome outcome = {
        .moves = std::move(moves),
        .shortfall_db = Shortfall({.outputs = verdict.probes}, judge_.probes()),
        .trial = log_.trials.size()};
    log_.trials.push_back(trial);
    if (trial.sqnr_db >= goal_db() && outcome.shortfall_db <= useful_db) {
      QCAST_RETURN_IF_ERROR(CheckOnAllData(outcome));
      QCAST_RETURN_IF_ERROR(Redraw(outcome, useful_db));
    }
    return outcome;
  }

  // The error of an output that a few samples rule is a few draws of rounding,
  // which another runtime makes anew. So do ranges that are a step wider.
  absl::Status Redraw(Outcome& outcome, double useful_db) const {
    if (!outcome.is_met || !budget_.min_sqnr_db ||
        std::ranges::none_of(
            results_, [&](TensorId id) { return tails_.IsRuledByFew(id); })) {
      return absl::OkStatus();
    }
    Candidate candidate = With(outcome.moves);
    const float factor = 1 + 1 / static_cast<float>(base_.range_options.steps);
    for (int i = 0; i < kRedraws && outcome.shortfall_db <= useful_db; ++i) {
      for (TensorRange& range : candidate.ranges[subgraph_]) {
        if (!range.is_known() || range.is_pinned || range.is_mask) continue;
        range.chosen = {range.chosen.min * factor, range.chosen.max * factor};
      }
      QCAST_ASSIGN_OR_RETURN(const Comparison whole,
                             budget_.compare(candidate));
      outcome.shortfall_db =
          std::max(outcome.shortfall_db, Shortfall(whole, results_));
    }
    return absl::OkStatus();
  }

  absl::Status CheckOnAllData(Outcome& outcome) {
    const Candidate candidate = With(outcome.moves);
    QCAST_ASSIGN_OR_RETURN(const Comparison whole, budget_.compare(candidate));
    QCAST_REQUIRE(!budget_.max_drop_points || budget_.drop || !whole.accuracy ||
                      !whole.accuracy->is_near_chance(),
                  "--max-drop would hold for any model: the float one is right "
                  "hardly more often than by chance. Check the labels' order "
                  "and numbers, and --mean and --std.");
    outcome.shortfall_db =
        std::max(outcome.shortfall_db, Shortfall(whole, results_));
    double sqnr_db = whole.worst_sqnr_db();
    double drop = DropIn(whole);
    const double most_drop =
        budget_.max_drop_points.value_or(Range::kInfinity) + 1e-9;
    const bool may_count =
        sqnr_db > best_sqnr_db_ ||
        (sqnr_db >= goal_db() && drop <= std::max(most_drop, least_drop_));
    if (may_count && !candidate.learned.empty()) {
      absl::StatusOr<Comparison> found = budget_.compare_unseen(candidate);
      if (absl::IsUnimplemented(found.status())) found = whole;
      QCAST_ASSIGN_OR_RETURN(const Comparison unseen, std::move(found));
      sqnr_db = std::min(sqnr_db, unseen.worst_sqnr_db());
      drop = std::max(drop, DropIn(unseen));
      if (budget_.above_floor_db) {
        outcome.shortfall_db =
            std::max(outcome.shortfall_db, BelowFloor(unseen, 0));
      }
    }
    best_sqnr_db_ = std::max(best_sqnr_db_, sqnr_db);
    if (sqnr_db >= goal_db() && budget_.drop) {
      QCAST_ASSIGN_OR_RETURN(drop, budget_.drop(candidate));
    }
    if (sqnr_db >= goal_db()) least_drop_ = std::min(least_drop_, drop);
    outcome.is_met = sqnr_db >= goal_db() && drop <= most_drop;
    return absl::OkStatus();
  }

  // In points of top-1, unless another metric counts.
  double DropIn(const Comparison& comparison) const {
    return comparison.accuracy && !budget_.drop
               ? 100 * comparison.accuracy->top1_drop.value
               : -Range::kInfinity;
  }

  // Adds moves, unless nothing is left to raise.
  absl::Status Raise(bool by_blame, double shortfall_db,
                     std::vector<Move>& moves) const {
    const Candidate candidate = With(moves);
    QCAST_ASSIGN_OR_RETURN(const Planned planned, PlanCandidate(candidate));
    const SubgraphPlan& plan = planned.plan.subgraphs[subgraph_];
    // A margin that nobody asked for is not worth four times the size.
    const bool spares_weights =
        !is_asked_for_ && shortfall_db <= budget_.above_floor_db;
    const auto trimmed = [&](Move move) {
      std::erase_if(move, [&](const auto& entry) {
        return spares_weights && entry.second == Level::kFloat;
      });
      return move;
    };
    std::vector<std::pair<double, Move>> offers;
    if (by_blame) {
      const absl::StatusOr<std::map<TensorId, double>> blame =
          judge_.FindBlame(candidate);
      if (EndsJob(blame.status())) return blame.status();
      for (const auto& [id, share] :
           blame.value_or(std::map<TensorId, double>())) {
        if (Move move = trimmed(moves_.For(id, candidate, plan));
            !move.empty()) {
          offers.emplace_back(share, std::move(move));
        }
      }
    }
    std::ranges::stable_sort(offers, std::greater(), [&](const auto& offer) {
      return offer.first / moves_.Cost(offer.second);
    });
    const size_t before = moves.size();
    double stride = std::clamp(1 - std::pow(10, -shortfall_db / 10),
                               kLeastStride, kLargestStride);
    for (auto offer = offers.begin(); offer != offers.end() && stride > 0;
         ++offer) {
      stride -= offer->first;
      moves.push_back(std::move(offer->second));
    }
    if (moves.size() > before) return absl::OkStatus();
    for (const Move& move : moves_.All(candidate, plan)) {
      if (!trimmed(move).empty()) moves.push_back(move);
    }
    return absl::OkStatus();
  }

  // Takes back, the dearest first, what the budget can do without. Of many
  // moves it tries several at a time.
  absl::Status Lower(double slack_db, Outcome& outcome) {
    const double most_db = outcome.shortfall_db + slack_db;
    std::ranges::stable_sort(
        outcome.moves, std::greater(),
        [&](const Move& move) { return moves_.Cost(move); });
    const int64_t batch = std::ssize(outcome.moves) / limits_.lowerings + 1;
    for (int64_t next = 0; next < std::ssize(outcome.moves);) {
      Outcome other = outcome;
      other.moves.erase(other.moves.begin() + next,
                        other.moves.begin() +
                            std::min(next + batch, std::ssize(other.moves)));
      const double useful_db =
          std::min(outcome.shortfall_db + slack_db, most_db);
      if (Raised(other.moves) != Raised(outcome.moves)) {
        QCAST_ASSIGN_OR_RETURN(other, Try(other.moves, useful_db));
      }
      if (other.is_met && other.shortfall_db <= useful_db) {
        outcome = std::move(other);
      } else {
        next += batch;
      }
    }
    return absl::OkStatus();
  }

  absl::Status Unmet() const {
    const std::string missed =
        best_sqnr_db_ < budget_.min_sqnr_db
            ? absl::StrFormat(
                  "--min-sqnr %g cannot be met: the best model reaches %.1f dB",
                  *budget_.min_sqnr_db, best_sqnr_db_)
            : absl::StrFormat(
                  "--max-drop %g cannot be met: the best model loses %.2f "
                  "points",
                  budget_.max_drop_points.value_or(0), least_drop_);
    return Invalid(missed, ". Loosen the budget",
                   base_.options.strict ? ", leave out --strict" : "",
                   base_.options.io ? ", use a wider --io" : "",
                   ", or try --effort max.");
  }

  const Budget& budget_;
  const Judge& judge_;
  const Tails& tails_;
  int subgraph_;
  const Candidate& base_;
  Moves moves_;
  std::vector<TensorId> results_;  // What the budget compares.
  GraphRanges ranges_;             // In place of the candidate's own.
  Move heads_;                     // Raised whenever anything is.
  bool is_asked_for_;
  Limits limits_;
  AccuracyLog& log_;
  double best_sqnr_db_ = -Range::kInfinity;
  double least_drop_ = Range::kInfinity;
};

}  // namespace

absl::StatusOr<double> MeetBudget(const Budget& budget, const Judge& judge,
                                  const Tails& tails, int subgraph,
                                  Candidate& candidate, AccuracyLog& log) {
  QCAST_ASSIGN_OR_RETURN(
      auto met, Search(budget, judge, tails, subgraph, candidate, log).Run());
  candidate = std::move(met.first);
  return met.second;
}

}  // namespace qcast
