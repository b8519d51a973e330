#include "improve/precision/frontier.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "base/closure.h"
#include "base/disjoint_sets.h"
#include "base/status.h"
#include "evaluate/acceptance.h"
#include "improve/precision/cost_model.h"
#include "improve/precision/upgrades.h"
#include "ir/op_description.h"

namespace qcast {
namespace {

// The costs that the whole noise is worth, from the least to the most. Each is
// this many times the last.
constexpr double kLeastWorth = 0x1p-6;
constexpr int kWorths = 40;
constexpr double kWorthRatio = 1.5;
// Blame is of the first order, and says little of the noise's last tenth.
constexpr double kLeastNoise = 0.1;

// Of raised work, beside the time that it adds.
constexpr double kWorkWeight = 0.5;

// Something that is gained once all these operators are wide.
struct Reward {
  std::vector<int> operators;
  double noise = 0;
  double cost = 0;  // Of a cast, which then goes.
};

class Frontier {
 public:
  Frontier(const Candidate& candidate, int subgraph, const SubgraphPlan& plan,
           const std::string& reason, double margin = 1)
      : graph_(candidate.model.subgraphs[subgraph]),
        plan_(plan),
        costs_(candidate, subgraph, plan),
        upgrades_(candidate, subgraph, plan, reason),
        margin_(margin),
        levels_(graph_.operators.size(), Level::kNone),
        weight_noise_(graph_.operators.size()) {
    // A cast also takes room in the cache, which its own time does not show. So
    // it gets the margin twice.
    for (TensorId id = 0; id < std::ssize(graph_.tensors); ++id) {
      if (costs_.CastCost(id) > 0)
        rewards_.push_back(
            {costs_.Around(id), 0, margin * margin * costs_.CastCost(id)});
    }
  }

  void TakeBlame(const std::vector<Comparison::Layer>& layers) {
    const Uses uses(graph_);
    for (const Comparison::Layer& layer : layers) {
      const int maker = uses.producer(layer.tensor);
      // A loop or an LSTM does all its rounding inside.
      const bool is_opaque = maker != Uses::kNone && costs_.IsWide(maker);
      if (maker != Uses::kNone)
        weight_noise_[maker] =
            is_opaque ? layer.blame.value_or(0) : layer.weight_blame;
      if (is_opaque || !(layer.rounding_blame > 0)) continue;
      Reward reward = {{maker}, layer.rounding_blame};
      // An operator that only moves values would round them in its turn.
      for (std::vector<TensorId> open = {layer.tensor}; !open.empty();) {
        const TensorId id = open.back();
        open.pop_back();
        for (const int index : uses.consumers(id)) {
          if (IsWide(index) || std::ranges::count(reward.operators, index) > 0)
            continue;
          reward.operators.push_back(index);
          const Operator& op = graph_.operators[index];
          const OpDescription* description = FindDescription(op.code);
          if (description != nullptr && description->shares_scale())
            std::ranges::copy(op.outputs, std::back_inserter(open));
        }
      }
      rewards_.push_back(std::move(reward));
    }
  }

  // Raises what pays if the whole noise is worth that cost. Returns an option
  // for each connected part.
  std::vector<PrecisionOption> Advance(double worth) {
    const int count = static_cast<int>(levels_.size());
    Closure closure;
    std::vector<Step> steps;
    for (int index = 0; index < count; ++index) {
      steps.push_back(BestStep(index, worth));
      closure.AddNode(worth * steps.back().gain - steps.back().cost);
    }
    std::vector<Reward> open;
    for (const Reward& reward : rewards_) {
      Reward& own = open.emplace_back(reward);
      std::erase_if(own.operators, [&](int index) { return IsWide(index); });
      const bool has_wide = own.operators.size() < reward.operators.size();
      const bool has_fixed =
          std::erase_if(own.operators, [&](int index) {
            return index == Uses::kNone || steps[index].level == Level::kNone;
          }) > 0;
      if (own.operators.empty()) continue;
      if (!has_fixed) {
        const int gain = closure.AddNode(worth * own.noise + own.cost);
        for (const int index : own.operators) closure.AddNeed(gain, index);
      }
      if (!has_wide && own.cost > 0) {
        const int cast = closure.AddNode(-own.cost);
        for (const int index : own.operators) closure.AddNeed(index, cast);
      }
      if (has_fixed) own.noise = 0;
    }
    return Take(std::move(closure).Solve(), steps, open);
  }

 private:
  // For one operator, apart from its tensors.
  struct Step {
    Level level = Level::kNone;
    double gain = 0;
    double cost = 0;
  };

  bool IsWide(int index) const {
    return costs_.IsWide(index) ||
           (index != Uses::kNone && levels_[index] != Level::kNone);
  }

  Step BestStep(int index, double worth) const {
    const std::optional<Level> first = upgrades_.NextLevel(index);
    if (!first || levels_[index] == Level::kFloat) return {};
    const auto cost = [&](Level level) {
      return costs_.OperatorCost(index, level);
    };
    // Blame does not tell a hybrid operator's weights from its input.
    const Precision precision = plan_.operators[index].precision;
    const double noise = weight_noise_[index];
    const double of_first =
        *first == Level::kFloat || precision == Precision::kAsGiven ? noise
        : precision == Precision::kHybrid                           ? noise / 2
                                                                    : 0;
    Step step = {*first, of_first,
                 cost(*first) - (margin_ - 1) * costs_.TimeShare(index)};
    // Times are one processor's, and float costs most others more. So where
    // accuracy is bought, raised work counts for itself too.
    if (worth > 0 && (!costs_.IsWide(index) || precision == Precision::kHybrid))
      step.cost += kWorkWeight * shares_[index];
    if (levels_[index] != Level::kNone) step = {};
    const double bytes = cost(Level::kFloat) - cost(Level::kFloatMath);
    if (*first == Level::kFloatMath && worth * (noise - of_first) > bytes) {
      return {Level::kFloat, step.gain + noise - of_first, step.cost + bytes};
    }
    return step;
  }

  std::vector<PrecisionOption> Take(const std::vector<bool>& is_chosen,
                                    const std::vector<Step>& steps,
                                    const std::vector<Reward>& open) {
    const auto is_taken = [&](int index) {
      return is_chosen[index] && steps[index].level != Level::kNone;
    };
    DisjointSets parts(static_cast<int>(steps.size()));
    for (const Reward& reward : open) {
      const auto first = std::ranges::find_if(reward.operators, is_taken);
      for (const int index : reward.operators) {
        if (is_taken(index)) parts.Join(*first, index);
      }
    }
    std::map<int, PrecisionOption> options;
    const auto casts = [&] {
      std::vector<double> all;
      for (const Reward& reward : rewards_) {
        const auto wide = std::ranges::count_if(
            reward.operators, [&](int index) { return IsWide(index); });
        all.push_back(
            wide > 0 && wide < std::ssize(reward.operators) ? reward.cost : 0);
      }
      return all;
    };
    const std::vector<double> before = casts();
    for (int index = 0; index < std::ssize(steps); ++index) {
      if (!is_taken(index)) continue;
      PrecisionOption& option = options[parts.Root(index)];
      upgrades_.Add(index, levels_[index] = steps[index].level,
                    option.overrides);
      option.gain += steps[index].gain;
      option.cost += steps[index].cost;
    }
    const std::vector<double> after = casts();
    for (size_t i = 0; i < open.size(); ++i) {
      const auto first = std::ranges::find_if(open[i].operators, is_taken);
      if (first == open[i].operators.end()) continue;
      PrecisionOption& option = options[parts.Root(*first)];
      option.cost += after[i] - before[i];
      if (std::ranges::all_of(open[i].operators, is_taken))
        option.gain += open[i].noise;
    }
    std::vector<PrecisionOption> list;
    list.reserve(options.size());
    for (auto& [root, option] : options) {
      // A saving is no reason for more, so it counts as nearly nothing.
      option.cost =
          std::max(option.cost, option.gain * kLeastWorth / kWorthRatio + 1e-9);
      list.push_back(std::move(option));
    }
    std::ranges::stable_sort(list, std::greater(), [](const auto& option) {
      return option.gain / option.cost;
    });
    return list;
  }

  const Subgraph& graph_;
  const SubgraphPlan& plan_;
  CostModel costs_;
  Upgrades upgrades_;
  double margin_;
  std::vector<Reward> rewards_;
  // By operator.
  std::vector<Level> levels_;  // To which it has been raised so far.
  std::vector<double> weight_noise_;
  std::vector<double> shares_ = WorkShares(graph_);
};

// Scales do not matter here, and may be slow to search.
absl::StatusOr<SubgraphPlan> PlanOf(Candidate candidate, int subgraph) {
  candidate.options.searches_scales = false;
  QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(candidate));
  return std::move(planned.plan.subgraphs[subgraph]);
}

}  // namespace

absl::StatusOr<std::vector<PrecisionOption>> FindFrontier(
    const Candidate& candidate, int subgraph,
    const std::vector<Comparison::Layer>& layers, const std::string& reason) {
  QCAST_ASSIGN_OR_RETURN(const SubgraphPlan plan, PlanOf(candidate, subgraph));
  Frontier frontier(candidate, subgraph, plan, reason);
  frontier.TakeBlame(layers);
  std::vector<PrecisionOption> options;
  double noise = 1;
  for (int step = 0; step < kWorths && noise > kLeastNoise; ++step) {
    for (PrecisionOption& option :
         frontier.Advance(kLeastWorth * std::pow(kWorthRatio, step))) {
      noise -= options.emplace_back(std::move(option)).gain;
    }
  }
  return options;
}

size_t CountWorthwhile(const std::vector<PrecisionOption>& options,
                       double price) {
  double noise = 1;
  double cost = 1;
  std::pair<double, size_t> best = {0, 0};
  for (size_t count = 1; count <= options.size(); ++count) {
    noise -= options[count - 1].gain;
    cost += options[count - 1].cost;
    const double profit = -10 * std::log10(std::max(noise, kLeastNoise)) -
                          price * UnaskedPriceDb(cost);
    if (profit > best.first) best = {profit, count};
  }
  return best.second;
}

absl::StatusOr<Overrides> FindFastest(const Candidate& candidate, int subgraph,
                                      double margin,
                                      const std::string& reason) {
  QCAST_ASSIGN_OR_RETURN(const SubgraphPlan plan, PlanOf(candidate, subgraph));
  Overrides overrides =
      Allocation{Frontier(candidate, subgraph, plan, reason, margin).Advance(0)}
          .overrides();
  std::erase_if(overrides, [](const auto& entry) {
    return entry.second.level != Level::kFloatMath;
  });
  return overrides;
}

}  // namespace qcast
