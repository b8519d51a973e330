#include "evaluate/metrics/average_precision.h"

#include <algorithm>

namespace qcast {
namespace {

constexpr int kRecallSteps = 100;
// Boxes of whole pixels meet a threshold exactly, until they are scaled.
constexpr double kRounding = 1e-12;

// The mean, over 101 recalls, of the best precision at that recall or beyond.
// `precisions` are those at each hit.
double Interpolated(std::vector<double>& precisions, double truths) {
  for (int64_t i = std::ssize(precisions) - 1; i > 0; --i)
    precisions[i - 1] = std::max(precisions[i - 1], precisions[i]);
  double sum = 0;
  size_t hit = 0;
  for (int step = 0; step <= kRecallSteps; ++step) {
    // Rounded as NumPy's linspace rounds it.
    const double recall = step * (1.0 / kRecallSteps);
    while (static_cast<double>(hit + 1) / truths < recall) ++hit;
    if (hit < precisions.size()) sum += precisions[hit];
  }
  return sum / (kRecallSteps + 1);
}

}  // namespace

double Overlap(const BoundingBox& found, const BoundingBox& truth,
               bool is_crowd) {
  const BoundingBox both = {
      std::max(found.left, truth.left), std::max(found.top, truth.top),
      std::min(found.right, truth.right), std::min(found.bottom, truth.bottom)};
  if (both.width() <= 0 || both.height() <= 0) return 0;
  return both.area() /
         (is_crowd ? found.area() : found.area() + truth.area() - both.area());
}

void AveragePrecision::AddPicture(const std::vector<TrueBox>& truths,
                                  const std::vector<Detection>& detections,
                                  int64_t id) {
  for (const TrueBox& truth : truths) {
    if (!truth.is_crowd) classes_[truth.category].truths.push_back(pictures_);
  }
  std::vector<std::bitset<kThresholds>> is_taken(truths.size());
  std::map<int64_t, int> counts;
  std::vector<std::pair<size_t, double>> overlaps;
  for (const auto& [box, category, score] : detections) {
    if (++counts[category] > kMostDetections) continue;
    overlaps.clear();
    for (size_t i = 0; i < truths.size(); ++i) {
      if (truths[i].category == category)
        overlaps.emplace_back(i,
                              Overlap(box, truths[i].box, truths[i].is_crowd));
    }
    Match match = {score, id, pictures_};
    for (int level = 0; level < kThresholds; ++level) {
      const double threshold = 0.5 + 0.05 * level - kRounding;
      double least = threshold;
      size_t best = 0;
      for (const auto& [i, overlap] : overlaps) {
        if (truths[i].is_crowd) {
          if (overlap >= threshold) match.is_ignored[level] = true;
        } else if (!is_taken[i][level] && overlap >= least) {
          match.is_hit[level] = true;
          least = overlap - kRounding;
          best = i;
        }
      }
      if (match.is_hit[level]) is_taken[best][level] = true;
    }
    match.is_ignored &= ~match.is_hit;
    classes_[category].matches.push_back(match);
  }
  ++pictures_;
}

void AveragePrecision::Rank() {
  for (auto& [category, own] : classes_) {
    std::ranges::stable_sort(own.matches, {}, [](const Match& match) {
      return std::pair(-match.score, match.id);
    });
  }
}

double AveragePrecision::Mean(
    const std::function<bool(int64_t)>& counts) const {
  double sum = 0;
  double terms = 0;
  for (const auto& [category, own] : classes_) {
    const auto truths =
        static_cast<double>(std::ranges::count_if(own.truths, counts));
    if (truths == 0) continue;
    std::vector<double> precisions[kThresholds];
    double found[kThresholds] = {};
    for (const Match& match : own.matches) {
      if (!counts(match.picture)) continue;
      for (int level = 0; level < kThresholds; ++level) {
        if (!match.is_ignored[level]) ++found[level];
        if (match.is_hit[level])
          precisions[level].push_back(
              static_cast<double>(precisions[level].size() + 1) / found[level]);
      }
    }
    for (std::vector<double>& at_hits : precisions)
      sum += Interpolated(at_hits, truths);
    terms += kThresholds;
  }
  return sum / terms;
}

}  // namespace qcast
