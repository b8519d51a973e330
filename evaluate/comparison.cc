#include "evaluate/comparison.h"

#include <algorithm>

namespace qcast {

double Comparison::Layer::unused_share() const {
  if (range.empty() || observed.empty()) return 0;
  const Range used = observed.ClampedTo(range);
  return 1 - (double{used.max} - used.min) / (double{range.max} - range.min);
}

bool Comparison::Accuracy::is_near_chance() const {
  constexpr double kTimesGuessing = 3;
  constexpr double kClearlyBetter = 0.05;
  // With few classes or few samples, those alone would take in every model.
  constexpr double kHighest = 0.6;
  const double guess = 1 / static_cast<double>(classes);
  const Share& hits = top1.of_float;
  return (hits.high < std::min(kTimesGuessing * guess, kHighest)) ||
         (hits.low < guess + kClearlyBetter && hits.value < kHighest);
}

double Comparison::worst_sqnr_db() const {
  double worst = ErrorSums().sqnr_db();
  for (const Output& output : outputs) {
    worst = std::min(worst, output.error.sqnr_db());
  }
  return worst;
}

bool Comparison::loses_accuracy() const {
  return accuracy ? accuracy->top1_drop.low > 0
                  : task && task->has_labels && task->drop.low > 0;
}

std::vector<const Comparison::Layer*> Comparison::LayersByBlame() const {
  std::vector<const Layer*> blamed;
  for (const Layer& layer : layers) {
    if (layer.blame > 0) blamed.push_back(&layer);
  }
  std::ranges::stable_sort(blamed, std::greater(), &Layer::blame);
  return blamed;
}

}  // namespace qcast
