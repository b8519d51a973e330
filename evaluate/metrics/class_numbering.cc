#include "evaluate/metrics/class_numbering.h"

#include <algorithm>
#include <set>

namespace qcast {
namespace {

std::vector<int64_t> CocoIds() {
  std::vector<int64_t> ids;
  constexpr int64_t kUnused[] = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
  for (int64_t id = 1; id <= 90; ++id) {
    if (std::ranges::count(kUnused, id) == 0) ids.push_back(id);
  }
  return ids;
}

// Of numberings that fit alike, the first is taken.
std::vector<ClassNumbering> UsualNumberings(std::vector<int64_t> listed) {
  const auto plus = [](int shift) {
    return [shift](int64_t k) { return k + shift; };
  };
  const auto among = [](std::vector<int64_t> ids) {
    return [ids = std::move(ids)](int64_t k) {
      return k >= 0 && k < std::ssize(ids) ? ids[k] : -1;
    };
  };
  const auto place_of_id = [](int shift) {
    return [shift, ids = CocoIds()](int64_t k) -> int64_t {
      const auto id = std::ranges::find(ids, k + shift);
      return id == ids.end() ? -1 : id - ids.begin();
    };
  };
  return {{"classes numbered as the labels", plus(0)},
          {"classes in the order of the categories", among(std::move(listed))},
          {"classes one below the labels", plus(1)},
          {"classes one above the labels", plus(-1)},
          {"COCO's 80 classes for its ids", among(CocoIds())},
          {"COCO's ids for its 80 classes", place_of_id(0)},
          {"COCO's ids less one for its 80 classes", place_of_id(1)}};
}

}  // namespace

void ClassVotes::Add(const std::vector<TrueBox>& truths,
                     const std::vector<Detection>& detections) {
  // A herd that is taken for other animals is one mistake.
  std::set<std::pair<int64_t, int64_t>> seen;
  for (const TrueBox& truth : truths) {
    const auto found =
        std::ranges::find_if(detections, [&](const Detection& one) {
          return Overlap(one.box, truth.box) >= 0.5;
        });
    if (found != detections.end() && !truth.is_crowd &&
        seen.emplace(found->category, truth.category).second)
      votes_[found->category][truth.category] += found->score;
  }
}

absl::StatusOr<ClassNumbering> ClassVotes::Choose(
    const std::map<int64_t, std::string>& categories) const {
  const auto fit = [&](const ClassNumbering& numbering) {
    double sum = 0;
    for (const auto& [k, labels] : votes_) {
      const auto own = labels.find(numbering.label_of(k));
      if (own != labels.end()) sum += own->second;
    }
    return sum;
  };
  std::vector<int64_t> listed;
  for (const auto& [id, name] : categories) listed.push_back(id);
  const ClassNumbering best =
      std::ranges::max(UsualNumberings(std::move(listed)), {}, fit);
  // A model errs now and then, but not mostly, and with confidence, one way.
  constexpr double kLeastVotes = 2;
  double strays = 0;
  std::tuple<double, int64_t, int64_t> clearest;
  for (const auto& [k, labels] : votes_) {
    const auto [label, votes] = std::ranges::max(
        std::vector<std::pair<int64_t, double>>(labels.begin(), labels.end()),
        {}, &std::pair<int64_t, double>::second);
    if (label == best.label_of(k) || votes < kLeastVotes) continue;
    strays += votes;
    clearest = std::max(clearest, {votes, k, label});
  }
  QCAST_REQUIRE(strays <= std::max(fit(best) / 2, 2 * kLeastVotes),
                "the labels number the classes otherwise than the model: what "
                "it calls ",
                std::get<1>(clearest), " they mostly call ",
                std::get<2>(clearest), ". Number them in the model's order.");
  return best;
}

}  // namespace qcast
