#include "improve/precision/search.h"

#include <algorithm>
#include <cmath>

#include "evaluate/acceptance.h"

namespace qcast {
namespace {

// The share of the loss that one round sets out to remove. Less would take many
// rounds, and more would rely on predictions that earlier options outdate.
constexpr double kLeastStride = 0.1;
constexpr double kLargestStride = 0.9;

void Take(std::vector<PrecisionOption> offers, double stride, double max_cost,
          Allocation& allocation) {
  double room = max_cost - allocation.cost();
  for (auto offer = offers.begin(); offer != offers.end() && stride > 0;
       ++offer) {
    if (offer->cost > room) continue;
    stride -= offer->gain;
    room -= offer->cost;
    allocation.options.push_back(std::move(*offer));
  }
}

absl::Status Measure(const SearchProblem& problem, Allocation& allocation) {
  QCAST_ASSIGN_OR_RETURN(allocation.measurement,
                         problem.measure(allocation.overrides()));
  return absl::OkStatus();
}

// Adds options until the goal is met or none is left, and returns the best.
absl::StatusOr<Allocation> Climb(const SearchProblem& problem,
                                 Allocation allocation) {
  Allocation best = allocation;
  const Measurement& last = allocation.measurement;
  for (int round = 0; last.shortfall_db > 0 && problem.options; ++round) {
    const size_t before = allocation.options.size();
    QCAST_ASSIGN_OR_RETURN(
        std::vector<PrecisionOption> offers,
        problem.options(allocation.overrides(), last.shortfall_db, round));
    Take(std::move(offers),
         std::clamp(1 - std::pow(10, -last.shortfall_db / 10), kLeastStride,
                    kLargestStride),
         problem.max_cost, allocation);
    if (allocation.options.size() == before) break;
    QCAST_RETURN_IF_ERROR(Measure(problem, allocation));
    if (std::pair(last.is_met, -last.shortfall_db) >
        std::pair(best.measurement.is_met, -best.measurement.shortfall_db))
      best = allocation;
  }
  return best;
}

// Whether the dearer of the two is needed for the goal, or else worth its
// price.
bool IsNeeded(const Allocation& dearer, const Allocation& cheaper) {
  const Measurement& with = dearer.measurement;
  const Measurement& without = cheaper.measurement;
  const double cost_ratio =
      std::max(1 + dearer.cost(), 0.1) / std::max(1 + cheaper.cost(), 0.1);
  if (with.is_met != without.is_met) return with.is_met;
  if (with.shortfall_db <= 0) return without.shortfall_db > 0;
  if (std::isinf(with.shortfall_db))
    return !IsBetter(without.comparison, with.comparison, 1 / cost_ratio);
  return without.shortfall_db - with.shortfall_db > PriceDb(cost_ratio);
}

// The last options have brought the least for their cost.
absl::Status Prune(const SearchProblem& problem, Allocation& best) {
  int left = problem.removals;
  for (int64_t next = std::ssize(best.options) - 1; next >= 0 && left > 0;
       --next, --left) {
    Allocation other = best;
    other.options.erase(other.options.begin() + next);
    if (other.overrides() == best.overrides()) {
      best = std::move(other);
      continue;
    }
    QCAST_RETURN_IF_ERROR(Measure(problem, other));
    const bool is_needed = IsNeeded(best, other);
    if (const std::string& name = best.options[next].name;
        !name.empty() && best.measurement.is_met && other.measurement.is_met) {
      other.steps.push_back(
          {name,
           GainDb(best.measurement.comparison, other.measurement.comparison)
               .value,
           is_needed});
      best.steps = other.steps;
    }
    if (!is_needed) best = std::move(other);
  }
  return absl::OkStatus();
}

}  // namespace

Overrides Allocation::overrides() const {
  Overrides all;
  for (const PrecisionOption& option : options) {
    for (const auto& [place, wanted] : option.overrides) {
      PrecisionOverride& own = all[place];
      if (wanted.level > own.level ||
          (wanted.level == own.level && wanted.block > 0))
        own = wanted;
    }
  }
  return all;
}

double Allocation::cost() const {
  double sum = 0;
  for (const PrecisionOption& option : options) sum += option.cost;
  return sum;
}

absl::StatusOr<Allocation> SearchPrecision(const SearchProblem& problem,
                                           std::vector<PrecisionOption> start) {
  Allocation first = {std::move(start)};
  if (!problem.measure) {
    QCAST_ASSIGN_OR_RETURN(
        std::vector<PrecisionOption> offers,
        problem.options(first.overrides(), Range::kInfinity, 0));
    std::ranges::stable_sort(
        offers, std::greater(),
        [](const PrecisionOption& offer) { return offer.gain / offer.cost; });
    Take(std::move(offers), Range::kInfinity, problem.max_cost, first);
    return first;
  }
  QCAST_RETURN_IF_ERROR(Measure(problem, first));
  QCAST_ASSIGN_OR_RETURN(Allocation best, Climb(problem, first));
  if (problem.removals == 0) return best;
  if (!IsNeeded(best, first)) best = std::move(first);
  QCAST_RETURN_IF_ERROR(Prune(problem, best));
  return best;
}

}  // namespace qcast
